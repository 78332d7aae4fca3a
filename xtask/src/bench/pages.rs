//! The files that show the recorded run: the manual's page, its chart, the full tables and the README.

use std::fs;

use anyhow::{Context, Result};

use super::{
    chart, report,
    results::{self, Metric, Results},
    statistics::{Series, figure},
    subject::{ACTIX, AXUM, EPOLL, KV, REDIS, ROWS, SQLX, STACK, TONIC},
};
use crate::root;

const PAGE: &str = "docs/performance.md";
const BEGIN: &str = "<!-- `cargo xtask bench` writes from here -->";
const END: &str = "<!-- to here -->";

/// Each file's path, and what it should hold.
pub(super) fn render(results: &Results) -> Result<[(&'static str, String); 5]> {
    let read = |path| fs::read_to_string(root().join(path));
    let figures = report::figures(results);
    let tables = format!(
        "# Every figure of the benchmark\n\n\
         Use these tables to look up one workload's throughput, latency or memory. [Performance](performance.md)\n\
         sums them up, and gives the method and the hardware. `cargo xtask bench` writes this file.\n\n\
         Each cell is the geometric mean of the rounds, with its 95% confidence interval in brackets. Compare\n\
         figures only within one table. A server has one core and 64 connections unless the heading says otherwise,\n\
         and instructions are counted with 16 connections. To repeat part of the benchmark, give a table's workload\n\
         to `--workloads`, and names from its Subject column to `--subjects`.\n{}",
        report::details(results)
    );
    Ok([
        (results::FILE, results.text()?),
        (PAGE, splice(&read(PAGE)?, &figures)?),
        ("docs/performance.svg", chart::svg(results)),
        ("docs/performance-tables.md", tables),
        ("README.md", readme(&read("README.md")?, results)?),
    ])
}

pub(super) fn write(results: &Results) -> Result<()> {
    for (path, text) in render(results)? {
        fs::write(root().join(path), text).with_context(|| format!("cannot write {path}"))?;
    }
    Ok(())
}

/// `page` with `figures` between its markers.
pub(super) fn splice(page: &str, figures: &str) -> Result<String> {
    let missing = |marker| format!("{PAGE} has lost its marker {marker}");
    let (before, rest) = page.split_once(BEGIN).with_context(|| missing(BEGIN))?;
    let (_, after) = rest.split_once(END).with_context(|| missing(END))?;
    Ok(format!("{before}{BEGIN}\n\n{figures}\n{END}{after}"))
}

/// Rewrites the rows of the README's table that come from the benchmark, which are known by their
/// first cell.
pub(super) fn readme(text: &str, results: &Results) -> Result<String> {
    let mean = |series: Series| series.estimate().map_or("?".into(), |all| figure(all.mean));
    let own = |workload, metric| mean(results.series(workload, EPOLL, metric));
    let ratios = |workload, metric, above, below| {
        let [above, below] = [above, below].map(|each| results.series(workload, each, metric));
        above.over(&below)
    };
    let cpu = |workload, peer| mean(ratios(workload, Metric::Cpu, EPOLL, peer));
    let kv = |workload| mean(ratios(workload, Metric::Cpu, KV, REDIS));
    let isolation = ratios("isolation", Metric::P99, AXUM, EPOLL).0.into_iter();
    let worst = isolation.reduce(f64::min).map_or("?".into(), figure);

    #[rustfmt::skip]
    let rows = [
        ("A JSON `POST` that makes a gRPC call, logged and traced: CPU a request",
            format!("{}× that of {}", cpu("headline", STACK), STACK.label)),
        ("Unary gRPC, 16 calls in flight on a connection: CPU a call",
            format!("{}× stock tonic's", cpu("grpc", TONIC))),
        ("One row from PostgreSQL: CPU a request",
            format!("{}× that of {}", mean(ratios("row", Metric::Cpu, ROWS, SQLX)), SQLX.label)),
        ("`GET /json`: CPU a request",
            format!("{}× bare axum's, and {}× actix-web's", cpu("json", AXUM), cpu("json", ACTIX))),
        ("Redis `GET` and `SET` in [`kv`](examples/kv): CPU a command",
            format!("{}× and {}× redis-server's", kv("get"), kv("set"))),
        ("p99 of `/json` beside CPU-heavy jobs",
            format!("{worst}× lower than with `spawn_blocking`, in the worst round")),
        ("An idle connection",
            format!("{} KiB", own("idle", Metric::PerConnection))),
        ("Start to first reply; memory at rest, with REST and validation",
            format!("{} ms; {} MiB", own("start", Metric::Ready), own("start", Metric::Memory))),
    ];
    let mut lines = Vec::from_iter(text.lines().map(|line| format!("{line}\n")));
    for (work, value) in rows {
        let start = format!("| {work} |");
        let line = lines.iter_mut().find(|line| line.starts_with(&start));
        *line.with_context(|| format!("README.md has lost its row {start}"))? =
            format!("{start} {value} |\n");
    }
    Ok(lines.concat())
}
