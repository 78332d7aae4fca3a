//! Turns results into Markdown tables, and puts them in the manual.

use std::{collections::BTreeSet, fs, process::Command};

use anyhow::{Context, Result};

use super::{
    kit::Kit,
    results::{Metric, Results, Series, figure},
    targets,
    workload::Workload,
};
use crate::{root, step::Run};

pub(super) const PAGE: &str = "docs/performance.md";
const CHART: &str = "performance.svg";
const BEGIN: &str = "<!-- `cargo xtask bench` writes from here -->";
const END: &str = "<!-- to here -->";

/// The machine and the versions that the figures came from.
pub(super) fn conditions(kit: &Kit, seconds: u32) -> String {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let cpus = read("/proc/cpuinfo".into());
    let model = cpus.lines().find(|line| line.starts_with("model name"));
    let model = model.and_then(|line| line.split(": ").nth(1));
    let kernel = read("/proc/sys/kernel/osrelease".into());
    let rustc = Command::new("rustc").arg("--version").read();

    let mut versions: Vec<_> = rustc.iter().map(|line| first_words(line, 2)).collect();
    let lock = read(root().join("bench/Cargo.lock"));
    for name in ["axum", "tonic", "actix-web"] {
        let entry = lock.split_once(&format!("name = \"{name}\"\nversion = \""));
        let version = entry.and_then(|(_, rest)| rest.split('"').next());
        versions.extend(version.map(|version| format!("{name} {version}")));
    }
    for (name, package) in [
        ("Netty", "libnetty-java"),
        ("Tomcat", "libtomcat10-embed-java"),
        ("nginx", "nginx"),
        ("Redis", "redis-server"),
    ] {
        let query = ["--show", "--showformat=${source:Upstream-Version}", package];
        let version = Command::new("dpkg-query").args(query).read();
        versions.extend(version.map(|version| format!("{name} {version}")));
    }
    let java = Command::new("java").arg("--version").read();
    versions.extend(java.map(|line| first_words(&line, 2)));
    format!(
        "Measured with `--seconds {seconds}` on {} CPUs ({}) under Linux {}, with {}.",
        kit.cpus.len(),
        model.unwrap_or(std::env::consts::ARCH),
        kernel.trim().split('-').next().unwrap_or_default(),
        versions.join(", ")
    )
}

pub(super) fn markdown(workloads: &[Workload], results: &Results, conditions: &str) -> String {
    let mut text = format!("{conditions}\n");
    let targets = targets::rows(results);
    if !targets.is_empty() {
        text += "\n### Targets\n\n";
        text += &table(&["Figure", "Target", "epoll", "io_uring"], "---", &targets);
    }
    for workload in workloads {
        text += &section(workload, results);
    }
    text
}

fn section(workload: &Workload, results: &Results) -> String {
    let (name, subjects) = (workload.name, &workload.subjects);
    let samples = || subjects.iter().map(|&each| results.samples(name, each));
    let metrics: BTreeSet<_> = samples().flatten().flat_map(|s| s.keys()).collect();
    let rounds = samples().map(<[_]>::len).max().unwrap_or(0);

    let mut headings = vec!["Server"];
    headings.extend(metrics.iter().map(|metric| metric.heading()));
    let rows = subjects.iter().map(|&subject| {
        let cell = |&&metric: &&Metric| cell(metric, &results.series(name, subject, metric));
        let label = subject.label.to_owned();
        [label]
            .into_iter()
            .chain(metrics.iter().map(cell))
            .collect()
    });
    let table = table(&headings, "---:", &rows.collect::<Vec<_>>());
    let title = workload.title;
    format!("\n### {title}\n\nWorkload `{name}`; rounds: {rounds}.\n\n{table}")
}

/// The median and half the range; for errors, the total.
fn cell(metric: Metric, series: &Series) -> String {
    match series.summary() {
        None => "failed".to_owned(),
        Some(_) if metric == Metric::Errors => series.0.iter().sum::<f64>().to_string(),
        Some(summary) => {
            let spread = 50.0 * (summary.most - summary.least) / summary.median;
            format!("{} ±{spread:.0}%", figure(summary.median))
        }
    }
}

fn table(headings: &[&str], alignment: &str, rows: &[Vec<String>]) -> String {
    let rule = format!(" {alignment} |").repeat(headings.len() - 1);
    let mut text = format!("| {} |\n| --- |{rule}\n", headings.join(" | "));
    for row in rows {
        text += &format!("| {} |\n", row.join(" | "));
    }
    text
}

pub(super) fn publish(tables: &str, chart: &str) -> Result<()> {
    let page = root().join(PAGE);
    let figures = format!("![CPU a request for each server]({CHART})\n\n{tables}");
    fs::write(&page, splice(&fs::read_to_string(&page)?, &figures)?)?;
    fs::write(page.with_file_name(CHART), chart)?;
    eprintln!("Wrote {PAGE} and its chart.");
    Ok(())
}

/// `page` with `figures` between its markers.
pub(super) fn splice(page: &str, figures: &str) -> Result<String> {
    let missing = |marker| format!("{PAGE} has lost its marker {marker}");
    let (before, rest) = page.split_once(BEGIN).with_context(|| missing(BEGIN))?;
    let (_, after) = rest.split_once(END).with_context(|| missing(END))?;
    Ok(format!("{before}{BEGIN}\n\n{figures}\n{END}{after}"))
}

fn first_words(text: &str, count: usize) -> String {
    let words: Vec<_> = text.split_whitespace().take(count).collect();
    words.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_figures_replace_the_old_and_leave_the_prose() {
        let page = format!("above\n{BEGIN}\nold\n{END}\nbelow\n");
        let written = splice(&page, "new\n").unwrap();
        assert_eq!(written, format!("above\n{BEGIN}\n\nnew\n\n{END}\nbelow\n"));
        assert!(splice("no markers", "new\n").is_err());
    }

    #[test]
    fn a_cell_shows_the_median_and_spread_but_every_error() {
        let series = Series(vec![0.0, 11.0, 10.0]);
        assert_eq!(cell(Metric::Cpu, &series), "10.0 ±55%");
        assert_eq!(cell(Metric::Errors, &series), "21");
        assert_eq!(cell(Metric::Cpu, &Series(vec![])), "failed");
    }
}
