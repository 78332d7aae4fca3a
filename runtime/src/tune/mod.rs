//! The `tune` command: measures the service's own binary under each sensible thread setting.
//!
//! Invariant: the only requests that reach a handler are those the user named, and they go only to
//! processes that this one started on loopback.

mod candidates;
mod counts;
mod cpus;
mod load;
mod options;
mod process;
mod ranking;
#[cfg(feature = "tune")]
mod reflection;
mod report;

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use bosun_context::error::{Error, Result};
use bosun_engine::os::clock;
use tokio::signal::unix::{SignalKind, signal};

use self::candidates::Candidate;
pub(crate) use self::candidates::Candidates;
use self::load::Workload;
pub(crate) use self::options::{Options, grammar};
use self::process::ServiceProcess;
use self::ranking::{Round, Trial};

/// Runs every round, with progress on standard error, and returns the report.
pub(crate) fn run(options: &Options, all: &Candidates) -> Result<String> {
    let threads = all.cpus.load.len().min(options.connections);
    let runtime = all.cpus.apply(|| {
        tokio::runtime::Builder::new_multi_thread()
            .worker_threads(threads)
            .enable_all()
            .build()
    })?;
    runtime.block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        // Dropping the measurement kills the process under test.
        tokio::select! {
            trials = measure(options, all, threads) => report::write(&ranking::rank(trials?), all),
            _ = terminate.recv() => Err(Error::internal("interrupted")),
            _ = interrupt.recv() => Err(Error::internal("interrupted")),
        }
    })
}

async fn measure<'a>(
    options: &Options,
    all: &'a Candidates,
    threads: usize,
) -> Result<Vec<Trial<'a>>> {
    let (candidates, rounds) = (&all.candidates, options.rounds);
    let runs = candidates.len() * rounds;
    let warm_up = options.duration / 4;
    let time = Duration::from_secs(
        ((warm_up + options.duration) * runs as u32)
            .as_secs()
            .max(1),
    );
    progress(format!(
        "This starts the service {} times on loopback, and sends {} from {} connections.\n\
         Its real set-up and handlers will run, against whatever databases and services its settings name.\n\
         {} settings, {rounds} rounds: about {}. Ctrl-C stops it.",
        runs + 1,
        options.requests,
        options.connections,
        candidates.len(),
        humantime::format_duration(time),
    ));
    progress(&all.cpus);
    all.notes.iter().for_each(progress);

    let process = ServiceProcess::start(&candidates[0]).await?;
    let workload = Arc::new(Workload::prepare(&options.requests, process.address).await?);
    workload.try_once(process.address).await?;
    process.stop().await;

    let mut trials: Vec<_> = candidates
        .iter()
        .map(|candidate| Trial {
            candidate,
            rounds: Vec::new(),
        })
        .collect();
    let mut done = 0;
    for _ in 0..rounds {
        // A machine's speed drifts, so each round visits every candidate, in a new order.
        fastrand::shuffle(&mut trials);
        for trial in &mut trials {
            let round = one_round(trial.candidate, &workload, options, warm_up, threads).await?;
            done += 1;
            let (candidate, rate, errors) = (trial.candidate, round.rate, round.counts.errors);
            progress(format!(
                "[{done}/{runs}] {candidate}: {rate:.0} requests a second, {errors} errors"
            ));
            trial.rounds.push(round);
        }
    }
    Ok(trials)
}

async fn one_round(
    candidate: &Candidate,
    workload: &Arc<Workload>,
    options: &Options,
    warm_up: Duration,
    threads: usize,
) -> Result<Round> {
    let process = ServiceProcess::start(candidate).await?;
    let load = workload.apply(process.address, options.connections);
    tokio::time::sleep(warm_up).await;

    let before = (process.cpu_time().await?, clock::process_cpu());
    load.take();
    let start = clock::instant();
    tokio::time::sleep(options.duration).await;
    let (counts, elapsed) = (load.take(), clock::instant() - start);
    let own = clock::process_cpu();
    let after = (process.cpu_time().await?, own);

    drop(load);
    process.stop().await;
    Ok(Round {
        rate: counts.successes() as f64 / elapsed.as_secs_f64(),
        cpu: after.0.saturating_sub(before.0),
        generator_share: (after.1 - before.1).div_duration_f64(elapsed) / threads as f64,
        counts,
    })
}

fn progress(line: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{line}");
}
