//! A service's own settings.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::time::Duration;

use serde::Deserialize;

use super::{TestFile, assert_problems, lines, load};
use crate::Secret;

#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
struct Everything {
    code: String,
    cost: u8,
    ratio: f64,
    verbose: bool,
    wait: Duration,
    cache: usize,
    hosts: Vec<String>,
    ports: Vec<u16>,
    mode: Mode,
    limit: Option<u32>,
    labels: BTreeMap<String, String>,
    db: Db,
}

#[derive(Debug, Default, Deserialize, PartialEq)]
enum Mode {
    #[default]
    Normal,
    ReadOnly,
}

#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct Db {
    max_idle: u32,
    name: String,
}

#[derive(Deserialize)]
struct Login {
    database_url: Secret,
}

#[test]
fn text_becomes_whatever_the_field_is() {
    let loaded = load::<Everything>(&[
        ("APP_CODE", "007\n"),
        ("APP_COST", " 007 "),
        ("APP_RATIO", "0.25"),
        ("APP_VERBOSE", "On"),
        ("APP_WAIT", "1.5s"),
        ("APP_CACHE", "64Mi"),
        ("APP_HOSTS", "[::1]:80, b,"),
        ("APP_PORTS", "[80, 443]"),
        ("APP_MODE", "read-only"),
        ("APP_LIMIT", ""),
        ("APP_LABELS__TEAM", "true"),
        ("APP_DB__MAX_IDLE", "1_000"),
        ("APP_HOST", "set by the platform"),
    ]);
    assert_problems(&loaded.problems, &[]);
    assert_eq!(
        loaded.app.unwrap(),
        Everything {
            code: "007".into(),
            cost: 7,
            ratio: 0.25,
            verbose: true,
            wait: Duration::from_millis(1500),
            cache: 64 << 20,
            hosts: vec!["[::1]:80".into(), "b".into()],
            ports: vec![80, 443],
            mode: Mode::ReadOnly,
            limit: None,
            labels: BTreeMap::from([("team".into(), "true".into())]),
            db: Db {
                max_idle: 1000,
                name: String::new()
            },
        }
    );
}

#[test]
fn variables_override_the_file_key_by_key() {
    let file = TestFile::new(
        "[app]\ncode = 2024-01-02\nhosts = ['a,b']\nwait = '2m'\n[app.db]\nmaxIdle = 1\nname = 42",
    );
    let loaded = load::<Everything>(&[("BOSUN_CONFIG", file.path()), ("APP_DB__MAX_IDLE", "2")]);
    assert_problems(&loaded.problems, &[]);
    let app = loaded.app.unwrap();
    assert_eq!((app.code.as_str(), app.wait.as_secs()), ("2024-01-02", 120));
    assert_eq!(app.hosts, ["a,b"]);
    assert_eq!(
        app.db,
        Db {
            max_idle: 2,
            name: "42".into()
        }
    );
}

#[test]
fn every_bad_value_is_reported_at_once() {
    let file = TestFile::new("[app]\ncode = 1.10\nratoi = 1");
    let loaded = load::<Everything>(&[
        ("BOSUN_CONFIG", file.path()),
        ("APP_COST", "300"),
        ("APP_CACHE", "5m"),
        ("APP_WAIT", "30"),
        ("APP_PORTS", "80,http"),
        ("APP_MODE", "fast"),
        ("APP_LIMIT", "none"),
        ("APP_DB", "x"),
        ("APP_VERBOS", "1"),
    ]);
    assert!(loaded.app.is_none());
    assert_problems(
        &loaded.problems,
        &[
            "app.code=\"1.1\": is a number where text is wanted",
            "did you mean ratio?",
            "APP_COST=\"300\": use a whole number from 0 to 255",
            "APP_CACHE=\"5m\"",
            "APP_WAIT=\"30\": has no unit",
            "APP_PORTS=\"http\"",
            "APP_MODE=\"fast\": use one of Normal, ReadOnly",
            "APP_LIMIT=\"none\"",
            "APP_DB: is a group of settings",
            "did you mean APP_VERBOSE?",
        ],
    );
}

#[test]
fn every_value_that_may_be_missing_is_named_at_once() {
    #[derive(Deserialize)]
    #[expect(dead_code)]
    struct Required {
        peer: SocketAddr,
        port: NonZeroU16,
        bad: SocketAddr,
        pair: (u8, u8),
        mode: Mode,
        wait: Duration,
        login: Login,
        db: Db,
        note: Option<String>,
        database_url: Secret,
    }
    assert_problems(
        &load::<Required>(&[("APP_BAD", "nowhere"), ("APP_MODE", "normal")]).problems,
        &[
            "APP_PEER: is missing",
            "APP_BAD=\"nowhere\": is not valid",
            "has no default: APP_DATABASE_URL, APP_LOGIN__DATABASE_URL, APP_PAIR, APP_PORT, APP_WAIT",
        ],
    );

    let mut given = vec![
        ("APP_BAD", "[::1]:1"),
        ("APP_PEER", "[::1]:2"),
        ("APP_PORT", "3"),
        ("APP_PAIR", "4,5"),
        ("APP_MODE", "normal"),
        ("APP_WAIT", "6s"),
    ];
    assert_problems(
        &load::<Required>(&given).problems,
        &[
            "APP_LOGIN__DATABASE_URL: is missing",
            "has no default: APP_DATABASE_URL",
        ],
    );
    given.push(("APP_LOGIN__DATABASE_URL", "db"));
    assert_problems(
        &load::<Required>(&given).problems,
        &[
            "APP_DATABASE_URL: is missing; set it or DATABASE_URL, name a file in APP_DATABASE_URL_FILE",
        ],
    );
    given.push(("DATABASE_URL", "db"));
    assert!(load::<Required>(&given).app.is_some());
}

#[test]
fn a_field_that_needs_no_value_is_not_named_as_missing() {
    #[derive(Deserialize)]
    #[expect(dead_code)]
    struct Mixed {
        #[serde(default)]
        early: u8,
        first: u8,
        #[serde(alias = "area")]
        region: String,
        note: Option<String>,
        last: u8,
    }
    let problems = lines(&load::<Mixed>(&[("APP_REGION", "north")]).problems);
    assert_eq!(problems.len(), 2, "{problems:?}");
    assert!(
        problems[0].starts_with("APP_FIRST: is missing"),
        "{problems:?}"
    );
    assert!(
        problems[1].ends_with("has no default: APP_LAST"),
        "{problems:?}"
    );
}

#[test]
fn a_bad_value_alone_names_no_other_setting() {
    #[derive(Deserialize)]
    #[expect(dead_code)]
    struct Shop {
        port: u16,
        #[serde(default)]
        origins: Vec<String>,
    }
    let problems = load::<Shop>(&[("APP_PORT", "http")]).problems;
    assert_problems(&problems, &["APP_PORT=\"http\""]);
}

#[test]
fn one_underscore_in_place_of_two_is_pointed_out() {
    #[derive(Deserialize)]
    #[expect(dead_code)]
    struct Shop {
        mail: Mail,
    }
    #[derive(Deserialize)]
    #[expect(dead_code)]
    struct Mail {
        port: Option<u16>,
    }
    let problems = load::<Shop>(&[("APP_MAIL_PORT", "25")]).problems;
    assert_problems(&problems, &["did you mean APP_MAIL__PORT?"]);
}

#[test]
fn a_type_sees_only_values_that_were_given() {
    thread_local!(static SEEN: std::cell::RefCell<Vec<String>> = Default::default());
    #[derive(Deserialize)]
    #[serde(try_from = "String")]
    struct Spy;
    impl TryFrom<String> for Spy {
        type Error = &'static str;
        fn try_from(text: String) -> Result<Self, Self::Error> {
            SEEN.with_borrow_mut(|seen| seen.push(text));
            Err("no")
        }
    }
    #[derive(Deserialize)]
    #[expect(dead_code)]
    struct Spies {
        absent: Spy,
        bad: Spy,
    }
    let problems = load::<Spies>(&[("APP_BAD", "given")]).problems;
    assert_problems(&problems, &["APP_ABSENT: is missing", "APP_BAD=\"given\""]);
    assert_eq!(SEEN.take(), ["given"]);
}

#[test]
fn a_value_comes_from_its_variable_then_its_alias_then_the_file() {
    let config = TestFile::new("[app]\ndatabase_url = 'file'");
    let mounted = TestFile::new("\u{feff}0012345\r\n");
    let config = ("BOSUN_CONFIG", config.path());
    for (variables, want) in [
        (vec![config], "file"),
        (vec![config, ("DATABASE_URL", "alias")], "alias"),
        (
            vec![config, ("DATABASE_URL_FILE", mounted.path())],
            "0012345",
        ),
        (
            vec![("DATABASE_URL", "alias"), ("APP_DATABASE_URL", "123")],
            "123",
        ),
        (
            vec![
                ("DATABASE_URL", "alias"),
                ("APP_DATABASE_URL_FILE", mounted.path()),
            ],
            "0012345",
        ),
        (
            vec![
                ("DATABASE_URL_FILE", "/unread"),
                ("APP_DATABASE_URL", "own"),
            ],
            "own",
        ),
    ] {
        let loaded = load::<Login>(&variables);
        assert_problems(&loaded.problems, &[]);
        assert_eq!(
            loaded.app.unwrap().database_url.expose(),
            want,
            "{variables:?}"
        );
    }
    for (variables, want) in [
        (
            vec![("APP_DATABASE_URL_FILE", "/no/such")],
            "APP_DATABASE_URL_FILE=\"/no/such\": cannot be read",
        ),
        (
            vec![
                ("APP_DATABASE_URL_FILE", mounted.path()),
                ("APP_DATABASE_URL", "x"),
            ],
            "keep one",
        ),
        (vec![("APP_DATABASE_URL", "")], "is empty"),
        (vec![("APP_DATABASE_URL", "caf\u{fffd}")], "is not UTF-8"),
    ] {
        assert_problems(&load::<Login>(&variables).problems, &[want]);
    }
}

#[test]
fn secrets_are_in_no_problem_and_no_report() {
    #[derive(Deserialize)]
    #[serde(try_from = "Secret")]
    struct Tattler;

    impl TryFrom<Secret> for Tattler {
        type Error = String;

        fn try_from(secret: Secret) -> Result<Self, String> {
            Err(format!("{:?} is too short", secret.expose()))
        }
    }

    #[derive(Deserialize)]
    #[expect(dead_code)]
    struct Private {
        typed: Secret,
        several: Vec<Secret>,
        checked: Tattler,
        api_token: u32,
        upstream: String,
        mounted: u32,
        public: String,
    }
    let mounted = TestFile::new("hunter2");
    let loaded = load::<Private>(&[
        ("APP_TYPED", "hunter2"),
        ("APP_SEVERAL", "hunter2,hunter2"),
        ("APP_CHECKED", "hunter2"),
        ("APP_API_TOKEN", "hunter2"),
        ("APP_UPSTREAM", "postgres://me:hunter2@db/shop"),
        ("APP_MOUNTED_FILE", mounted.path()),
        ("APP_STRAY", "hunter2"),
        ("APP_PUBLIC", "for all to see"),
    ]);
    assert_problems(
        &loaded.problems,
        &["APP_CHECKED: ", "APP_API_TOKEN: ", "APP_MOUNTED_FILE="],
    );
    let printed = format!(
        "{:?}{}{:?}",
        lines(&loaded.problems),
        loaded.report(),
        loaded.settings
    );
    assert!(!printed.contains("hunter2"), "{printed}");
    assert!(loaded.report().contains("for all to see"));
}

#[test]
fn flattened_settings_are_read_and_hidden() {
    #[derive(Deserialize)]
    struct Flat {
        #[serde(flatten)]
        login: Login,
    }
    let loaded = load::<Flat>(&[("DATABASE_URL", "hunter2")]);
    assert!(!loaded.report().contains("hunter2"));
    assert_eq!(loaded.app.unwrap().login.database_url.expose(), "hunter2");
    assert_problems(
        &load::<Flat>(&[]).problems,
        &["APP_DATABASE_URL: is missing"],
    );
}

#[test]
fn a_changed_secret_needs_a_restart() {
    let [old, new] = ["old", "new"].map(|url| load::<Login>(&[("DATABASE_URL", url)]).settings);
    assert_eq!(old.needing_restart(&new), ["APP_DATABASE_URL"]);
}

#[test]
fn a_command_may_take_only_some_of_the_settings() {
    let file = TestFile::new("[app]\ndatabase_url = 'db'\ncost = 4");
    let env = [("BOSUN_CONFIG".to_owned(), file.path().to_owned())]
        .into_iter()
        .collect();
    let loaded = crate::load_part::<Login>(&env, &Default::default());
    assert_eq!(loaded.app.unwrap().database_url.expose(), "db");
}
