//! Bosun's own settings.

use std::time::Duration;

use super::{TestFile, assert_problems, lines, load};
use crate::{Declared, Environment, Io, Millicores, Model, Pin, PoolSpec, Settings};

#[track_caller]
fn settings(variables: &[(&str, &str)]) -> Settings {
    let loaded = load::<()>(variables);
    assert_problems(&loaded.problems, &[]);
    loaded.settings
}

#[test]
fn values_are_read_as_people_type_them() {
    let settings = settings(&[
        ("BOSUN_MODEL", " Thread_Per_Connection\r\n"),
        ("BOSUN_IO", "IO_URING"),
        ("BOSUN_CPU_REQUEST", "500m"),
        ("BOSUN_CPU_LIMIT", "1.5"),
        ("BOSUN_PIN", "2-4, 8"),
        ("BOSUN_WORKER_THREADS", "auto"),
        ("BOSUN_BOSS_THREADS", " "),
        ("BOSUN_MAX_BODY", "4.194304e+06"),
        ("BOSUN_MAX_HEADERS", "16 Ki"),
        ("BOSUN_MAX_REQUESTS", "1e+06"),
        ("BOSUN_IDLE_TIMEOUT", "1m 30S"),
        ("BOSUN_IO_TIMEOUT", "1.5s"),
        ("BOSUN_DRAIN_TIMEOUT", "0"),
        ("BOSUN_MAX_CONNECTION_AGE", "false"),
        (
            "BOSUN_ALLOW",
            "10.1.2.3/8, 192.0.2.7 ::ffff:172.16.0.0/108,",
        ),
        ("BOSUN_ACCESS_LOG", "Yes"),
        ("BOSUN_LOG_FILTER", "info,[order{city=Zürich}]=debug"),
        ("BOSUN_POOL_HASH_THREADS", "3"),
    ]);
    assert_eq!(
        (settings.model, settings.io),
        (Model::ThreadPerConnection, Io::Uring)
    );
    assert_eq!(
        (settings.cpu_request, settings.cpu_limit),
        (Some(Millicores(500)), Some(Millicores(1500)))
    );
    assert_eq!(settings.pin, Pin::Cpus(vec![2, 3, 4, 8]));
    assert_eq!(
        (settings.worker_threads, settings.boss_threads),
        (None, None)
    );
    assert_eq!(
        (settings.max_body, settings.max_headers),
        (4 << 20, 16 << 10)
    );
    assert_eq!(settings.max_requests, Some(1_000_000));
    assert_eq!(settings.idle_timeout, Duration::from_secs(90));
    assert_eq!(settings.io_timeout, Duration::from_millis(1500));
    assert_eq!(
        (settings.drain_timeout, settings.max_connection_age),
        (Duration::ZERO, None)
    );
    assert_eq!(
        format!("{:?}", settings.allow),
        "[10.0.0.0/8, 192.0.2.7/32, 172.16.0.0/12]"
    );
    assert!(settings.access_log);
    assert_eq!(
        (settings.pools[0].threads, settings.pools[0].queue),
        (Some(3), 64)
    );
}

#[test]
fn the_port_comes_from_the_address_then_from_port() {
    for (listen, port, want) in [
        ("", "", "127.0.0.1:8080"),
        ("", "3000", "127.0.0.1:3000"),
        ("0.0.0.0", "", "0.0.0.0:8080"),
        ("[::]", "3000", "[::]:3000"),
        ("::1", "", "[::1]:8080"),
        ("[::]:81", "not used", "[::]:81"),
        (":81", "", "[::]:81"),
        ("8081", "3000", "127.0.0.1:8081"),
        ("localhost:0", "3000", "127.0.0.1:0"),
    ] {
        let settings = settings(&[("BOSUN_LISTEN", listen), ("PORT", port)]);
        assert_eq!(
            settings.listeners[0].address.to_string(),
            want,
            "{listen:?} with PORT={port:?}"
        );
    }
}

#[test]
fn a_bare_port_takes_the_host_of_the_settings_default() {
    let file = TestFile::new("listen = '[::]'\nadmin_listen = 9091\nlisten_redis = 6380");
    let variables = [
        ("BOSUN_CONFIG", file.path()),
        ("BOSUN_DEBUG_LISTEN", "6061"),
    ];
    let declared = Declared {
        listeners: vec![crate::ListenerSpec::new("redis", 6379)],
        ..Declared::default()
    };
    let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned()));
    let loaded = crate::load::<()>(&Environment::from_iter(variables), &declared);
    assert_problems(&loaded.problems, &[]);
    let settings = loaded.settings;
    let addresses = [
        settings.admin_listen,
        settings.debug_listen.unwrap(),
        settings.listeners[1].address,
    ];
    assert_eq!(
        addresses.map(|address| address.to_string()),
        ["127.0.0.1:9091", "127.0.0.1:6061", "[::]:6380"]
    );
}

#[test]
fn a_bad_value_is_named_with_its_remedy() {
    for (variable, value, remedy) in [
        ("BOSUN_MODEL", "bossworkers", "did you mean boss-worker?"),
        ("BOSUN_WORKER_THREADS", "0", "from 1 to 1024"),
        ("BOSUN_WORKER_THREADS", "100000", "from 1 to 1024"),
        ("BOSUN_BUSINESS_QUEUE", "1.000", "whole number"),
        ("BOSUN_BUSINESS_NICE", "-5", "from 0 to 19"),
        ("BOSUN_CPU_LIMIT", "NaN", "500m"),
        ("BOSUN_CPU_LIMIT", "2000", "500m"),
        ("BOSUN_PIN", "5-2", "2-5,8"),
        ("BOSUN_PIN", "0-99999999999", "2-5,8"),
        ("BOSUN_PIN", "1,1", "twice"),
        ("BOSUN_REQUEST_TIMEOUT", "30", "has no unit"),
        ("BOSUN_REQUEST_TIMEOUT", "0s", "1ms to 7d"),
        ("BOSUN_IDLE_TIMEOUT", "100years", "1ms to 7d"),
        ("BOSUN_MAX_BODY", "4", "128B to 16GiB"),
        ("BOSUN_MAX_BODY", "lots", "4MiB"),
        ("BOSUN_LISTEN", "80800", "[::]:8080"),
        ("BOSUN_LISTEN", "127.0.0.1:70000", "65535"),
        ("PORT", "http", "65535"),
        ("BOSUN_DENY", "10.0.0.0/33", "10.0.0.0/8"),
        ("BOSUN_TLS_CERT", "/no/such.pem", "PEM file"),
        ("BOSUN_CONFIG", "/no/such.toml", "TOML file"),
        ("BOSUN_CONFIG", "/dev/zero", "larger than 1MiB"),
        ("BOSUN_LOG_FILTER", "warning", "did you mean warn?"),
        ("BOSUN_LOG_FILTER", "info;sqlx=warn", "commas"),
        ("BOSUN_LOG_FILTER", "degub", "did you mean debug?"),
        ("BOSUN_LOG_FILTER", "ｉｎｆｏ", "U+FF49"),
        ("BOSUN_LOG_FILTER", "warn，orders=debug", "U+FF0C"),
        ("RUST_LOG", "orders::db＝debug", "U+FF1D"),
        ("RUST_LOG", "orders=loud", "warn,orders=debug"),
        ("BOSUN_WORKERS", "2", "did you mean BOSUN_WORKER_THREADS?"),
        ("BOSUN_MODLE", "single", "did you mean BOSUN_MODEL?"),
        (
            "BOSUN_TIMEOUT_IDLE",
            "5s",
            "did you mean BOSUN_IDLE_TIMEOUT?",
        ),
        (
            "BOSUN_POOL_HSAH_THREADS",
            "2",
            "did you mean BOSUN_POOL_HASH_THREADS?",
        ),
    ] {
        let problems = load::<()>(&[(variable, value)]).problems;
        assert_problems(&problems, &[remedy]);
        assert_problems(&problems, &[&format!("{variable}={value:?}: ")]);
    }
}

#[test]
fn contradictions_and_bad_values_all_come_at_once() {
    let pem = TestFile::new("");
    let loaded = load::<()>(&[
        ("BOSUN_IO", "kqueue"),
        ("BOSUN_NOPE", "1"),
        ("BOSUN_TLS_KEY", pem.path()),
        ("BOSUN_TLS_CLIENT_AUTH", "optional"),
        ("BOSUN_CPU_REQUEST", "2"),
        ("BOSUN_CPU_LIMIT", "1"),
        ("BOSUN_STALL_WARN", "2m"),
        ("BOSUN_LISTEN", "[::]:9090"),
        ("BOSUN_ALLOW", "10.1.0.0/16"),
        ("BOSUN_DENY", "0.0.0.0/0"),
    ]);
    assert_problems(
        &loaded.problems,
        &[
            "BOSUN_IO=\"kqueue\"",
            "BOSUN_NOPE: is not a setting",
            "needs BOSUN_TLS_CERT",
            "needs BOSUN_TLS_CLIENT_CA",
            "BOSUN_CPU_REQUEST=\"2\"",
            "BOSUN_STALL_WARN=\"2m\"",
            "BOSUN_LISTEN=\"[::]:9090\"",
            "nobody could connect",
        ],
    );
    assert_eq!(loaded.settings.io, Io::Epoll);
}

#[test]
fn service_links_are_ignored() {
    let loaded = load::<std::collections::BTreeMap<String, String>>(&[
        ("BOSUN_X_SERVICE_HOST", "10.0.0.1"),
        ("BOSUN_SERVICE_PORT_HTTP", "80"),
        ("BOSUN_PORT", "tcp://10.0.0.1:80"),
        ("BOSUN_PORT_80_TCP_PROTO", "tcp"),
        ("APP_PORT", "tcp://10.0.0.2:80"),
        ("APP_SERVICE_HOST", "10.0.0.2"),
        ("APP_MAIL_SERVICE_HOST", "mine"),
    ]);
    assert_problems(&loaded.problems, &[]);
    assert_eq!(
        Vec::from_iter(loaded.app.unwrap().into_keys()),
        ["mail_service_host"]
    );
}

#[test]
fn the_environment_wins_over_the_file_and_config_says_so() {
    let file = TestFile::new(
        "\u{feff}worker_threads = 2\r\nbusiness_queue = 7\r\nlog_filter = 'warn'\r\npin = false\r\n\
         deny = ['10.0.0.0/8', 'fd00::/8']\r\npool_hash_queue = 9\r\n",
    );
    let loaded = load::<()>(&[
        ("BOSUN_CONFIG", file.path()),
        ("BOSUN_WORKER_THREADS", "3"),
        ("RUST_LOG", "debug"),
    ]);
    assert_problems(&loaded.problems, &[]);
    let settings = &loaded.settings;
    assert_eq!(
        (settings.worker_threads, settings.business_queue),
        (Some(3), 7)
    );
    assert_eq!(
        (&settings.pin, settings.deny.len(), settings.pools[0].queue),
        (&Pin::Off, 2, 9)
    );

    let report = loaded.report();
    let rows: Vec<_> = report
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    for row in [
        "BOSUN_WORKER_THREADS 3 environment".to_owned(),
        format!("BOSUN_BUSINESS_QUEUE 7 file {}", file.path()),
        "BOSUN_LOG_FILTER debug environment, as RUST_LOG".to_owned(),
        "BOSUN_MAX_BODY 4MiB default".to_owned(),
    ] {
        assert!(rows.contains(&row), "no {row:?} in\n{report}");
    }
}

#[test]
fn a_bad_file_is_named_with_the_key_or_line() {
    for (content, want) in [
        (
            "worker_threads = 0",
            ": worker_threads=\"0\": use a whole number",
        ),
        ("worker-threads = 2", "did you mean worker_threads"),
        ("[tls]\ncert = 'x'", "did you mean tls_cert"),
        ("cost = 4", "go under [app]"),
        ("app = 4", "is not a table"),
        ("model =\u{a0}'single'", "U+00A0"),
        ("model = “single”", "U+201C"),
        ("# threads\rmodel = 'single'", "CR alone"),
        (
            "[app]\ncost = 4",
            "app.cost: is not one of this service's settings",
        ),
        ("model = 'single'\nidle_timeout = 5s", "line 2 is not TOML"),
    ] {
        let file = TestFile::new(content);
        let problems = load::<()>(&[("BOSUN_CONFIG", file.path())]).problems;
        assert_problems(&problems, &[want]);
        assert_problems(&problems, &[file.path()]);
    }
    let utf16 = TestFile::new(b"\xff\xfei\0o\0");
    assert_problems(
        &load::<()>(&[("BOSUN_CONFIG", utf16.path())]).problems,
        &["UTF-8"],
    );
}

#[test]
fn a_problem_is_one_line_and_holds_no_secret() {
    let file = TestFile::new("[app]\npassword = hunter2");
    let loaded = load::<()>(&[
        ("BOSUN_CONFIG", file.path()),
        ("BOSUN_TLS_KEY", "-----BEGIN PRIVATE KEY-----\nhunter2"),
        ("BOSUN_DB_PASSWORD", "hunter2"),
        ("BOSUN_MODEL", "a\nb\x1b[2J"),
    ]);
    assert_eq!(loaded.problems.len(), 4);
    for line in lines(&loaded.problems)
        .iter()
        .chain([&loaded.report().replace('\n', "")])
    {
        assert!(
            !line.contains("hunter2") && !line.contains(char::is_control),
            "{line}"
        );
    }
}

#[test]
fn bad_pool_declarations_are_refused() {
    let pools = vec![
        PoolSpec::cpu("business"),
        PoolSpec::cpu("a b"),
        PoolSpec::cpu("x-y").threads(0),
        PoolSpec::blocking("X_Y"),
    ];
    let declared = Declared {
        pools,
        ..Declared::default()
    };
    assert_problems(
        &declared.mistakes(),
        &["built-in", "use letters", ".threads(0)", "twice"],
    );
}

#[test]
fn only_a_real_change_to_a_fixed_setting_needs_a_restart() {
    let after = settings(&[
        ("BOSUN_BUSINESS_THREADS", "9"),
        ("BOSUN_POOL_HASH_QUEUE", "9"),
        ("BOSUN_LOG_FILTER", "debug"),
        ("BOSUN_IDLE_TIMEOUT", "2m"),
        ("BOSUN_MAX_BODY", "1MiB"),
        ("BOSUN_WORKER_THREADS", "2"),
    ]);
    assert_eq!(
        settings(&[]).needing_restart(&after),
        ["BOSUN_MAX_BODY", "BOSUN_WORKER_THREADS"]
    );
}
