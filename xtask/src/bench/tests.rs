use std::fs;

use anyhow::anyhow;

use super::{
    results::{Metric, Sample},
    statistics::{Series, figure},
    subject::{AXUM, EPOLL, NGINX, STACK, URING},
    *,
};
use crate::root;

fn measured(workload: &str, metric: Metric, all: &[(Subject, &[f64])]) -> Results {
    let mut measured = Measured {
        workload: workload.into(),
        ..Measured::default()
    };
    for &(subject, values) in all {
        for &value in values {
            measured.add(subject, Ok(Sample::from([(metric, value)])));
        }
    }
    Results([(workload.into(), measured)].into())
}

fn target_rows(results: &Results) -> Vec<Vec<String>> {
    let all = targets::all();
    all.iter().filter_map(|each| each.row(results)).collect()
}

#[test]
fn a_selection_keeps_what_is_named_and_refuses_a_typo() {
    let chosen = select(Some("models, grpc"), Some("axum,nginx")).unwrap();
    let [models] = &chosen[..] else {
        panic!("neither subject serves gRPC")
    };
    assert_eq!(models.subjects, [NGINX]);
    let error = select(Some("jsno"), None).err().unwrap().to_string();
    assert!(
        error.starts_with("`jsno` is not one of headline, "),
        "{error}"
    );
}

#[test]
fn the_peers_are_built_as_the_product_is() {
    let profile = |manifest: &str| {
        let text = fs::read_to_string(root().join(manifest)).unwrap();
        let (_, rest) = text.split_once("[profile.release]").unwrap();
        let settings = rest.lines().take_while(|line| !line.starts_with('['));
        let settings = settings.filter(|line| line.contains('=') && !line.starts_with('#'));
        settings.map(str::to_owned).collect::<Vec<_>>()
    };
    assert_eq!(profile("bench/Cargo.toml"), profile("Cargo.toml"));
}

#[test]
fn the_pages_and_the_readme_show_the_recorded_run() {
    let recorded = Results::recorded().unwrap();
    for (path, text) in pages::render(&recorded).unwrap() {
        let is_current = fs::read_to_string(root().join(path)).unwrap() == text;
        assert!(
            is_current,
            "{path} is stale; run `cargo xtask bench --render`"
        );
    }
    for workload in workload::all() {
        let measured = &recorded.0[workload.name];
        assert!(measured.is_clean(), "{measured:?}");
        assert_eq!(
            measured.subjects.len(),
            workload.subjects.len(),
            "{measured:?}"
        );
    }
    assert_eq!(target_rows(&recorded).len(), targets::all().len());
}

#[test]
fn new_figures_replace_the_old_and_leave_the_prose() {
    let page = |figures| {
        format!(
            "above\n<!-- `cargo xtask bench` writes from here -->\n\n{figures}\n\n<!-- to here -->\nbelow\n"
        )
    };
    assert_eq!(pages::splice(&page("old"), "new\n").unwrap(), page("new"));
    assert!(pages::splice("no markers", "new\n").is_err());

    let results = measured("headline", Metric::Cpu, &[(EPOLL, &[3.0]), (STACK, &[8.0])]);
    let readme = fs::read_to_string(root().join("README.md")).unwrap();
    let written = pages::readme(&readme, &results).unwrap();
    assert!(written.contains("| 0.38× that of axum, "), "{written}");
    assert_eq!(written.lines().count(), readme.lines().count());
    assert!(pages::readme("no table", &results).is_err());
}

#[test]
fn figures_keep_three_digits() {
    for (value, text) in [
        (0.754, "0.75"),
        (9.999, "10.0"),
        (99.99, "100"),
        (999.6, "1,000"),
        (123_456.0, "123,000"),
        (1_234_567.0, "1,230,000"),
    ] {
        assert_eq!(figure(value), text);
    }
}

#[test]
fn the_mean_of_ratios_is_the_ratio_of_means() {
    let (ours, theirs) = (Series(vec![1.0, 30.0, 8.0]), Series(vec![2.0, 10.0, 4.0]));
    let mean = |series: &Series| series.estimate().unwrap().mean;
    assert!((mean(&ours.over(&theirs)) - mean(&ours) / mean(&theirs)).abs() < 1e-12);
    assert_eq!(Series(vec![]).estimate(), None);
    assert_eq!(Series(vec![2.0]).estimate().unwrap().interval, None);
}

#[test]
fn the_interval_is_students() {
    // Logarithms of 1 and -1 in turn have a standard error of 1 / sqrt(n - 1).
    for (rounds, t) in [
        (2, 12.706),
        (10, 2.262),
        (12, 2.201),
        (26, 2.060),
        (122, 1.980),
    ] {
        let logs = [1.0, -1.0].into_iter().cycle().take(rounds);
        let estimate = Series(logs.map(f64::exp).collect()).estimate().unwrap();
        let [low, high] = estimate.interval.unwrap().map(f64::ln);
        assert!(
            (high * (rounds as f64 - 1.0).sqrt() - t).abs() < 0.002,
            "{rounds}"
        );
        assert!((low + high).abs() < 1e-9);
    }
}

#[test]
fn a_failed_round_voids_the_others_and_the_file_keeps_why() {
    let mut results = measured(
        "json",
        Metric::Rate,
        &[(AXUM, &[1.0]), (EPOLL, &[2.5, 3.0])],
    );
    let json = results.0.get_mut("json").unwrap();
    assert!(json.is_clean());
    json.add(AXUM, Err(anyhow!("a wrong reply")));
    json.add(AXUM, Ok(Sample::from([(Metric::Rate, 1.0)])));
    assert!(!json.is_clean());
    assert!(results.series("json", AXUM, Metric::Rate).0.is_empty());
    assert_eq!(Results::parse(&results.text().unwrap()).unwrap(), results);
    assert!(report::details(&results).contains("| axum | `axum` | failed |"));
}

#[test]
fn every_error_counts() {
    let results = measured("json", Metric::Errors, &[(AXUM, &[0.0, 11.0, 10.0])]);
    assert!(!results.0["json"].is_clean());
    assert!(report::details(&results).contains("| axum | `axum` | 21 |"));
}

#[test]
fn a_verdict_says_when_the_interval_holds_the_bound() {
    let verdicts = |epoll: &[f64], uring: &[f64]| {
        let all = [(STACK, &[100.0; 3][..]), (EPOLL, epoll), (URING, uring)];
        target_rows(&measured("headline", Metric::Cpu, &all))[0][3..].to_vec()
    };
    assert_eq!(
        verdicts(&[40.0; 3], &[50.0; 3]),
        [
            "0.40× (0.40 to 0.40), met",
            "0.50× (0.50 to 0.50), **missed**"
        ]
    );
    assert_eq!(
        verdicts(&[40.0, 44.0, 48.0], &[]),
        [
            "0.44× (0.35 to 0.55), met, but within the noise",
            "not measured"
        ]
    );
}

#[test]
fn the_manual_gets_the_figures_without_targets_or_verdicts() {
    let results = measured("headline", Metric::Cpu, &[(EPOLL, &[6.0]), (STACK, &[8.0])]);
    let figures = report::figures(&results);
    assert!(
        figures.contains("OpenTelemetry | 0.75× | not measured |"),
        "{figures}"
    );
    assert!(report::verdicts(&results).contains("| ≤ 0.45× | 0.75×, **missed** |"));
}

#[test]
fn one_bad_round_misses_the_p99_target() {
    let all = [
        (AXUM, &[1000.0; 3][..]),
        (EPOLL, &[1.0, 1.0, 25.0]),
        (URING, &[10.0, 10.0, 20.0]),
    ];
    let row = &target_rows(&measured("isolation", Metric::P99, &all))[0];
    assert!(row[3].ends_with("at worst 40.0×, **missed**"), "{row:?}");
    assert!(row[4].ends_with("at worst 50.0×, met"), "{row:?}");
}

#[test]
fn io_uring_wins_only_by_a_tenth_and_beyond_the_noise() {
    for (uring, says) in [
        ([8.0, 8.1, 8.2], "a tenth on 1: `json`, 0.81×"),
        ([9.4, 9.5, 9.6], "none is"),
        ([5.0, 8.0, 12.0], "none is"),
    ] {
        let results = measured("json", Metric::Cpu, &[(EPOLL, &[10.0; 3]), (URING, &uring)]);
        let line = targets::io_uring(&results).unwrap();
        assert!(line.contains(says), "{line}");
    }
}

#[test]
fn spans_count_only_with_all_their_attributes() {
    let report = "3 7 server.address server.port rpc.system.name rpc.method rpc.status_code\n";
    assert_eq!(telemetry::spans(report, &telemetry::CLIENT).unwrap(), 7);
    assert_eq!(telemetry::spans(report, &telemetry::SERVER).unwrap(), 0);
    let error = telemetry::spans(&report.replace(" rpc.method", ""), &telemetry::CLIENT);
    assert_eq!(
        error.unwrap_err().to_string(),
        "its client spans lack `rpc.method`"
    );
}
