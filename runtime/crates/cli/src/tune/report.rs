//! The ranked table, the recommendation, and the settings to paste.

use anyhow::{Result, bail};

use super::candidates::{Candidate, Candidates};
use super::plan::Backend;
use super::ranking::Standing;
use crate::program::Program;

pub(super) fn write(
    standings: &[Standing<'_>],
    all: &Candidates,
    program: &Program,
) -> Result<String> {
    let an_error = standings
        .iter()
        .find_map(|standing| standing.counts.causes.keys().next());
    if standings
        .iter()
        .all(|standing| standing.counts.successes() == 0)
    {
        match an_error {
            Some(error) => {
                bail!("no request succeeded under load ({error}); name one that can be repeated")
            }
            None => bail!("no request ended within a round; raise --duration"),
        }
    }
    let default = standings
        .iter()
        .find(|standing| standing.candidate.is_default());
    let default = default.expect("the default is always measured");
    let winner = standings
        .iter()
        .find(|standing| standing.improves_on(default));

    let mut lines = table(standings);
    lines.push(String::new());
    lines.extend(
        an_error.map(|error| format!("Errors are not counted as throughput. One was: {error}")),
    );
    if program.is_unoptimised {
        lines.push("This is a debug build, whose ranking may differ; leave out --profile.".into());
    }
    lines.push(all.cpus.to_string());
    if standings[0].was_held_back() || default.was_held_back() {
        lines.push(
            "The load generator was at its limit, so the leaders may be faster than shown; compare their CPU a request. \
             Such a result is no ground for fewer threads."
                .into(),
        );
    }
    lines.extend(match winner {
        Some(winner) => recommend(winner, default, standings),
        None => vec![
            "No setting beat the default fairly and by more than the noise between rounds. Keep the default."
                .into(),
        ],
    });
    lines.push(paste(winner.unwrap_or(default).candidate));
    Ok(lines.join("\n"))
}

fn table(standings: &[Standing<'_>]) -> Vec<String> {
    let name = |candidate: &Candidate| {
        format!(
            "{candidate}{}",
            if candidate.is_default() {
                " (default)"
            } else {
                ""
            }
        )
    };
    let width = standings
        .iter()
        .map(|standing| name(standing.candidate).len())
        .max()
        .unwrap_or(0);
    let line = |[rank, name, rate, range, p50, p99, cpu, errors]: [&str; 8]| {
        format!(
            "{rank:>2}  {name:width$}  {rate:>10}  {range:>15}  {p50:>8}  {p99:>8}  {cpu:>14}  {errors:>7}"
        )
    };
    let mut lines = vec![line([
        "#",
        "Setting",
        "Requests/s",
        "Worst to best",
        "p50 ms",
        "p99 ms",
        "CPU µs/request",
        "Errors",
    ])];
    for (
        rank,
        Standing {
            candidate,
            score,
            counts,
            cpu,
            ..
        },
    ) in (1..).zip(standings)
    {
        let millis = |percent| {
            counts.percentile(percent).map_or("-".into(), |time| {
                format!("{:.2}", time.as_secs_f64() * 1e3)
            })
        };
        let cpu = match counts.successes() {
            0 => "-".into(),
            successes => format!("{:.1}", cpu.as_secs_f64() * 1e6 / successes as f64),
        };
        lines.push(line([
            &format!("{rank}"),
            &name(candidate),
            &format!("{:.0}", score.median),
            &format!("{:.0}-{:.0}", score.worst, score.best),
            &millis(50),
            &millis(99),
            &cpu,
            &counts.errors.to_string(),
        ]));
    }
    lines
}

fn recommend(
    winner: &Standing<'_>,
    default: &Standing<'_>,
    standings: &[Standing<'_>],
) -> Vec<String> {
    let (candidate, ours, theirs) = (winner.candidate, winner.score.median, default.score.median);
    let mut lines = vec![format!(
        "Use {candidate}: {ours:.0} requests a second to the default's {theirs:.0}, and ahead in every round."
    )];
    let is_peer = |other: &&Standing<'_>| {
        !std::ptr::eq(*other, winner)
            && other.improves_on(default)
            && !winner.score.beats(other.score)
    };
    let peers: Vec<_> = standings
        .iter()
        .filter(is_peer)
        .map(|peer| peer.candidate.to_string())
        .collect();
    if !peers.is_empty() {
        lines.push(format!("Within noise of it: {}.", peers.join("; ")));
    }
    if candidate.plan.pools[0].threads == 0 {
        lines.push("It runs business jobs inline, with no queue to shed from; measure your blocking routes too.".into());
    }
    if candidate.backend == Backend::IoUring {
        lines.push(
            "Containers' default seccomp profiles deny io_uring; `auto` then falls back to epoll."
                .into(),
        );
    }
    lines
}

fn paste(candidate: &Candidate) -> String {
    let model = candidate.model;
    let io = match candidate.backend {
        Backend::Epoll => "epoll",
        Backend::IoUring => "auto",
    };
    let (variable, value) = match candidate.workers {
        Some(count) => (format!(" BOSUN_WORKER_THREADS={count}"), count.to_string()),
        None => (String::new(), "null".into()),
    };
    format!(
        "\nVariables:\n\nBOSUN_MODEL={model} BOSUN_IO={io}{variable}\n\n\
         Helm values:\n\nthreads:\n  model: {model}\n  io: {io}\n  workers: {value}"
    )
}
