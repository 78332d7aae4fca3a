//! The commands that every service has, and their exit codes.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::{Lab, Vars, command, own_cpus};

/// A finished process's exit code, standard output and standard error.
pub(crate) fn run(program: &str, args: &[&str], vars: Vars) -> (i32, String, String) {
    let output = command(program, vars).args(args).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.code().unwrap(),
        text(output.stdout),
        text(output.stderr),
    )
}

#[test]
fn every_bad_setting_is_named_at_once_before_any_port_opens() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    let vars = [
        ("BOSUN_LISTEN", taken.as_str()),
        ("BOSUN_IDLE_TIMEOUT", "30"),
        ("BOSUN_WORKER_THREDS", "2"),
        ("BOSUN_MODEL", "single"),
        ("BOSUN_BOSS_THREADS", "2"),
        ("APP_GUESTS", "many"),
    ];
    for args in [&[][..], &["config"]] {
        let (code, _, errors) = run(Lab::FIXTURE, args, &vars);
        assert_eq!((code, errors.lines().count()), (2, 4), "{errors}");
        for part in [
            "BOSUN_IDLE_TIMEOUT=\"30\": has no unit; write it like 250ms, 5s or 2m",
            "BOSUN_WORKER_THREDS=\"2\": is not a setting; did you mean BOSUN_WORKER_THREADS?",
            "BOSUN_BOSS_THREADS=\"2\": contradicts BOSUN_MODEL=single",
            "APP_GUESTS=\"many\": use a whole number",
        ] {
            assert!(errors.contains(part), "{errors}");
        }
    }
    assert_eq!(run(Lab::FIXTURE, &["plan"], &vars).0, 2);
}

#[tokio::test]
async fn a_bare_port_listens_on_loopback() {
    let lab = Lab::start(&[("BOSUN_LISTEN", "0"), ("BOSUN_ADMIN_LISTEN", "0")]).await;
    assert!(lab.addr.ip().is_loopback());
    lab.get("/json").await.ok();
    assert_eq!(lab.probe("/livez").await, 200);
}

#[test]
fn plan_describes_this_host_as_text_and_as_json() {
    let cpu = own_cpus()[0];
    let vars = [
        ("BOSUN_CPU_LIMIT", "100m"),
        ("BOSUN_PIN", &cpu.to_string()),
        ("BOSUN_POOL_FILES_THREADS", "3"),
    ];
    let (code, text, _) = run(Lab::FIXTURE, &["plan"], &vars);
    assert!(
        code == 0 && text.contains(&format!("1 reactor, pinned to CPU {cpu}")),
        "{text}"
    );

    let plan: Value =
        serde_json::from_str(&run(Lab::FIXTURE, &["plan", "--json"], &vars).1).unwrap();
    assert_eq!(
        (&plan["model"], &plan["budget"]),
        (&json!("boss-worker"), &json!(0.1))
    );
    assert_eq!(plan["cpus"], json!(own_cpus()));
    assert_eq!(plan["workers"], json!({"kind": "reactors", "cpus": [cpu]}));
    assert_eq!(
        plan["pools"][2],
        json!({"name": "files", "threads": 3, "queue": 1, "nice": 10})
    );
}

#[test]
fn config_shows_effective_values_and_their_sources() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "max_body = '1MiB'\n[app]\nguests = 3").unwrap();
    let path = file.path().to_str().unwrap();
    let (code, report, _) = run(
        Lab::FIXTURE,
        &["config"],
        &[("BOSUN_CONFIG", path), ("BOSUN_CPU_LIMIT", "1")],
    );
    assert_eq!(code, 0);
    let report = Vec::from_iter(report.split_whitespace()).join(" ");
    for row in [
        "BOSUN_CPU_LIMIT 1 environment",
        "BOSUN_BUSINESS_THREADS 4 default, from the plan",
        "BOSUN_POOL_FILES_THREADS 2 default",
        &format!("BOSUN_MAX_BODY 1MiB file {path}"),
        &format!("APP_GUESTS 3 file {path}"),
    ] {
        assert!(report.contains(row), "no {row:?} in {report}");
    }
}

#[test]
fn help_and_version_need_no_valid_settings() {
    let vars = [("BOSUN_MODEL", "nonsense")];
    let version = format!("lab {}\n", env!("CARGO_PKG_VERSION"));
    assert_eq!(
        run(Lab::PROGRAM, &["--version"], &vars),
        (0, version, String::new())
    );
    assert_eq!(run(Lab::PROGRAM, &["--help"], &vars).0, 0);
    assert_eq!(run(Lab::PROGRAM, &["--port", "80"], &[]).0, 2);
}

#[tokio::test]
async fn probe_exits_with_0_only_on_success() {
    let lab = Lab::start(&[]).await;
    let probe = |url: String| run(Lab::PROGRAM, &["probe", &url], &[]);
    assert_eq!(
        probe(format!("http://{}/plaintext", lab.addr)),
        (0, "Hello, World!\n".into(), String::new())
    );
    let (code, _, error) = probe(format!("http://{}/missing", lab.addr));
    assert!(code == 1 && error.contains("404"), "{error}");
}

#[test]
fn the_manual_has_the_table_that_help_prints() {
    let help = run(Lab::PROGRAM, &["--help"], &[]).1;
    let variables = help
        .split("Variables:")
        .nth(1)
        .unwrap()
        .split("\n\n")
        .next()
        .unwrap();
    let mut table = String::from("| Variable | Default | Meaning |\n| --- | --- | --- |\n");
    for entry in variables.split("\n  BOSUN_").skip(1) {
        let (name, rest) = entry.split_once("  [default: ").unwrap();
        let (default, meaning) = rest.split_once("]\n").unwrap();
        let meaning = Vec::from_iter(meaning.split_whitespace()).join(" ");
        table += &format!("| `BOSUN_{name}` | {default} | {meaning} |\n");
    }
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/settings.md"))
            .unwrap();
    assert!(
        manual.contains(&format!("\n{table}\n")),
        "docs/settings.md must have this table:\n\n{table}"
    );
}
