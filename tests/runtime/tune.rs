//! The developer tool's `tune` command. Which setting wins is the machine's business, so no test says.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use xtask::needs::Need;

use crate::commands::run;
use crate::support::{Lab, Signal, Vars, command, eventually};

const TOOL: &str = env!("CARGO_BIN_EXE_test-cli");

/// Two short rounds on a one-CPU budget, which has few candidates.
fn tune(args: &[&str], vars: Vars) -> (i32, String, String) {
    let quick = [
        "tune",
        "--binary",
        Lab::PROGRAM,
        "--rounds",
        "2",
        "--duration",
        "100ms",
        "--connections",
        "4",
    ];
    run(
        TOOL,
        &[&quick, args].concat(),
        &[&[("BOSUN_CPU_LIMIT", "1")], vars].concat(),
    )
}

/// The table's rows, as the setting, its requests a second and its errors.
fn rows(report: &str) -> Vec<(&str, u64, u64)> {
    let table = report.lines().skip(1).take_while(|line| !line.is_empty());
    Vec::from_iter(table.map(|line| {
        let cells = Vec::from_iter(
            line.split("  ")
                .map(str::trim)
                .filter(|cell| !cell.is_empty()),
        );
        (
            cells[1],
            cells[2].parse().unwrap(),
            cells[7].parse().unwrap(),
        )
    }))
}

#[test]
fn it_ranks_every_model_and_ends_with_settings_that_work() {
    // Neither a quiet log nor a closed door may keep it from its own processes.
    let vars = [("RUST_LOG", "error"), ("BOSUN_DENY", "127.0.0.0/8")];
    let (code, report, progress) = tune(
        &["--path", "/echo", "--body", "hi", "--header", "x-a: b"],
        &vars,
    );
    assert_eq!(code, 0, "{progress}");
    for part in ["POST /echo", "real set-up and handlers will run", "[1/"] {
        assert!(progress.contains(part), "{progress}");
    }

    let rows = rows(&report);
    assert!(
        rows.is_sorted_by(|a, b| a.1 >= b.1) && rows.iter().all(|row| row.2 == 0),
        "{report}"
    );
    for setting in [
        "boss-worker, epoll (default)",
        "single",
        "pooled",
        "thread-per",
        "work-stealing",
    ] {
        assert!(
            rows.iter().any(|row| row.0.starts_with(setting)),
            "{report}"
        );
    }
    assert_eq!(report.contains("io-uring"), !Need::IoUring.is_lacking());

    let pasted = report
        .lines()
        .find(|line| line.starts_with("BOSUN_MODEL="))
        .unwrap();
    let vars = Vec::from_iter(
        pasted
            .split(' ')
            .map(|variable| variable.split_once('=').unwrap()),
    );
    assert_eq!(run(Lab::PROGRAM, &["plan"], &vars).0, 0);
    assert!(
        report.contains(&format!("threads:\n  model: {}\n", vars[0].1)),
        "{report}"
    );
}

#[test]
fn with_no_cpu_to_spare_it_compares_models_and_gives_no_thread_count() {
    let vars = [("BOSUN_CPU_LIMIT", "1000")];
    let (code, report, progress) = tune(&["--path", "/json"], &vars);
    assert_eq!(code, 0, "{progress}");
    assert!(report.contains("gives no thread count"), "{report}");
    assert!(report.contains("  workers: null") && !report.contains("BOSUN_WORKER_THREADS"));

    let mut models = Vec::from_iter(rows(&report).into_iter().map(|row| {
        assert!(row.0.matches(',').count() == 1, "{report}");
        row.0.split(',').next().unwrap()
    }));
    models.sort_unstable();
    models.dedup();
    models.retain(|model| *model != "reuseport"); // It needs Linux.
    assert_eq!(
        models,
        ["boss-worker", "thread-per-connection", "work-stealing"]
    );
}

#[test]
fn it_calls_a_grpc_method_with_a_json_message() {
    let (code, report, progress) = tune(
        &[
            "--grpc",
            "lab.v1.Lab/Echo",
            "--message",
            r#"{"text": "hi"}"#,
        ],
        &[],
    );
    assert_eq!(code, 0, "{progress}");
    assert!(rows(&report).iter().all(|row| row.2 == 0), "{report}");
}

#[test]
fn refusals_are_errors_and_not_throughput() {
    // One job runs and one waits, so at most 50 a second succeed and the rest are refused.
    let vars = [
        ("BOSUN_BUSINESS_THREADS", "1"),
        ("BOSUN_BUSINESS_QUEUE", "1"),
    ];
    let (code, report, progress) = tune(&["--path", "/block?ms=20"], &vars);
    assert_eq!(code, 0, "{progress}");
    assert!(
        progress.contains("Left out: BOSUN_BUSINESS_THREADS"),
        "{progress}"
    );
    assert!(rows(&report).iter().all(|row| row.1 <= 150), "{report}");
    assert!(report.contains("503"), "{report}");
}

#[test]
fn a_mistake_is_explained_before_any_load() {
    for (args, want, says) in [
        (&[][..], 2, "--path"),
        (&["--path", "http://localhost/json"], 2, "no host"),
        (
            &["--path", "/json", "--header", "Bearer hunter2"],
            2,
            "--header is malformed",
        ),
        (&["--path", "/missing"], 1, "404"),
        (&["--grpc", "lab.v1.Lab/Eco"], 1, "UNIMPLEMENTED"),
        (
            &["--grpc", "lab.v1.Lab/Eco", "--message", "{}"],
            1,
            "it has Echo",
        ),
        (
            &["--grpc", "lab.v1.Lab.Echo", "--message", r#"{"txt": 1}"#],
            1,
            "its fields are text, ms",
        ),
        (
            &["--grpc", "lab.v2.Lab/Echo", "--message", "{}"],
            1,
            "reflection does not describe",
        ),
    ] {
        let (code, _, errors) = tune(args, &[]);
        assert!(code == want && errors.contains(says), "{args:?}: {errors}");
        assert!(
            !errors.contains("[1/") && !errors.contains("hunter2"),
            "{errors}"
        );
    }
}

#[test]
fn bad_settings_are_reported_in_the_words_of_the_service() {
    let (code, _, errors) = tune(&["--path", "/json"], &[("BOSUN_IDLE_TIMEOUT", "30")]);
    assert_eq!((code, errors.lines().count()), (2, 1), "{errors}");
    assert!(errors.starts_with("error: BOSUN_IDLE_TIMEOUT="), "{errors}");

    let (code, _, errors) = tune(&["--path", "/json"], &[("BOSUN_MAX_CONNECTIONS", "3")]);
    assert!(code == 2 && errors.contains("--connections=4"), "{errors}");
}

#[test]
fn a_service_says_where_the_command_is() {
    let (code, _, errors) = run(Lab::PROGRAM, &["tune", "--path", "/json"], &[]);
    assert_eq!((code, errors.lines().count()), (2, 1), "{errors}");
    assert!(errors.contains("`cargo tune`"), "{errors}");
}

fn status(process: &Path) -> String {
    fs::read_to_string(process.join("status")).unwrap_or_default()
}

/// `tune`, and the folder in `/proc` of its first service, which never gets ready.
async fn stuck(vars: Vars<'_>) -> (Lab, PathBuf) {
    let mut tune = command(TOOL, &[&[("APP_FAULT", "setup-hangs")], vars].concat());
    tune.args(["tune", "--binary", Lab::FIXTURE, "--path", "/json"]);
    let tune = Lab::spawn(tune);
    // Its earlier children only print the service's plans.
    eventually(async || tune.output().contains("This starts the service")).await;
    let parent = format!("PPid:\t{}\n", tune.pid().as_raw_pid());
    let mut child = None;
    eventually(async || {
        let mut processes = fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .map(|entry| entry.path());
        child = processes.find(|process| status(process).contains(&parent));
        child.is_some()
    })
    .await;
    (tune, child.unwrap())
}

#[tokio::test]
async fn the_load_stays_off_the_cpus_of_the_service() {
    let cpus = |thread: &Path| {
        let status = status(thread);
        let list = status
            .lines()
            .find_map(|line| line.strip_prefix("Cpus_allowed_list:\t"));
        let ranges = list.unwrap().split(',').flat_map(|range| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            first.parse::<usize>().unwrap()..=last.parse().unwrap()
        });
        BTreeSet::from_iter(ranges)
    };
    let all = cpus(Path::new("/proc/thread-self"));
    let every_cpu = Vec::from_iter(all.iter().map(usize::to_string)).join(",");
    for vars in [
        &[][..],
        &[("BOSUN_CPU_LIMIT", "1")],
        &[("BOSUN_PIN", &*every_cpu)],
    ] {
        let (mut tune, child) = stuck(vars).await;
        let (service, main) = (cpus(&child), tune.pid().as_raw_pid().to_string());
        let threads = fs::read_dir(format!("/proc/{main}/task"))
            .unwrap()
            .flatten();
        let load = threads.filter(|thread| thread.file_name() != *main);
        let load = BTreeSet::from_iter(load.flat_map(|thread| cpus(&thread.path())));
        tune.signal(Signal::TERM);
        tune.exit().await;
        assert!(
            !load.is_empty() && load.is_disjoint(&service),
            "{load:?} and {service:?}"
        );
    }
}

#[tokio::test]
async fn stopping_it_stops_the_service_under_test() {
    let (mut tune, child) = stuck(&[]).await;
    tune.signal(Signal::TERM);
    assert_eq!(tune.exit().await.code(), Some(1));
    eventually(async || !child.exists() || status(&child).contains("zombie")).await;
}
