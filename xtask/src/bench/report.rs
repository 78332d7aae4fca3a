//! Turns results into Markdown.

use std::collections::BTreeSet;

use super::{
    results::{Measured, Metric, Results},
    statistics::Series,
    targets::{self, Target},
    workload::{self, Workload},
};

/// For the manual: the main figures, and what they were measured on.
pub(super) fn figures(results: &Results) -> String {
    let headings = ["Figure", "Compared with", "epoll", "io_uring"];
    summary(results, &headings, Target::figures)
}

/// For the terminal: the same figures, each judged against its target.
pub(super) fn verdicts(results: &Results) -> String {
    let headings = ["Figure", "Compared with", "Target", "epoll", "io_uring"];
    summary(results, &headings, Target::row)
}

fn summary(
    results: &Results,
    headings: &[&str],
    row: fn(&Target, &Results) -> Option<Vec<String>>,
) -> String {
    let rows = Vec::from_iter(targets::all().iter().filter_map(|each| row(each, results)));
    let mut parts = Vec::from_iter((!rows.is_empty()).then(|| table(headings, &rows)));
    parts.extend(targets::io_uring(results).map(|line| line + "\n"));
    let conditions = BTreeSet::from_iter(results.0.values().map(|each| &each.conditions));
    parts.extend(conditions.iter().map(|line| format!("{line}\n")));
    let is_short = |each: &Workload| {
        let measured = results.0.get(each.name);
        measured.is_some_and(|measured| measured.rounds() < each.rounds)
    };
    if workload::all().iter().any(is_short) {
        parts.push("**This was a trial, with too few rounds to rely on.**\n".into());
    }
    parts.join("\n")
}

/// A table for each workload that was measured.
pub(super) fn details(results: &Results) -> String {
    let section = |each: &Workload| Some(section(each, results.0.get(each.name)?, results));
    workload::all().iter().filter_map(section).collect()
}

fn section(workload: &Workload, measured: &Measured, results: &Results) -> String {
    let metrics = BTreeSet::from_iter(measured.subjects.values().flat_map(|all| all.keys()));
    let mut headings = vec!["Server", "Subject"];
    headings.extend(metrics.iter().map(|metric| metric.heading()));
    let ran = (workload.subjects.iter())
        .filter(|each| measured.subjects.contains_key(each.name) || measured.has_failed(**each));
    let rows = ran.map(|&subject| {
        let cell =
            |&&metric: &&Metric| cell(metric, &results.series(workload.name, subject, metric));
        let names = [subject.label.to_owned(), format!("`{}`", subject.name)];
        names.into_iter().chain(metrics.iter().map(cell)).collect()
    });
    let table = table(&headings, &Vec::from_iter(rows));
    let (Workload { name, title, .. }, rounds) = (workload, measured.rounds());
    format!("\n## {title}\n\nWorkload `{name}`; rounds: {rounds}.\n\n{table}")
}

/// The estimate; for errors, the total.
fn cell(metric: Metric, series: &Series) -> String {
    match series.estimate() {
        None => "failed".to_owned(),
        Some(_) if metric == Metric::Errors => series.0.iter().sum::<f64>().to_string(),
        Some(estimate) => estimate.show(""),
    }
}

fn table(headings: &[&str], rows: &[Vec<String>]) -> String {
    let rule = " --- |".repeat(headings.len());
    let mut text = format!("| {} |\n|{rule}\n", headings.join(" | "));
    for row in rows {
        text += &format!("| {} |\n", row.join(" | "));
    }
    text
}
