//! The `tune` command: measures a service under each sensible thread setting.
//!
//! Invariant: the only requests that reach a handler are those the user named, and they go only to
//! processes that `tune` started on loopback.

mod candidates;
mod cpus;
mod options;
mod plan;
mod process;
mod ranking;
mod reflection;
mod report;
mod requests;

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Result, bail};
use clap::ArgMatches;
use rustix::time::{ClockId, clock_gettime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::Instant;

use self::candidates::Candidates;
use self::options::Options;
pub(crate) use self::options::grammar;
use self::process::ServiceProcess;
use self::ranking::{Round, Trial};
use crate::load::{LoadGenerator, Workload};
use crate::program::Program;
use crate::usage::UsageError;

/// Runs every round, with progress on standard error, and prints the report.
pub(crate) fn run(arguments: &ArgMatches) -> Result<()> {
    let options = Options::from_matches(arguments).map_err(UsageError)?;
    let program = Program::from_matches(arguments)?;
    let all = Candidates::new(&program, options.connections)?;
    let threads = all.cpus.load.len().min(options.connections);
    let runtime = all.cpus.apply(|| {
        tokio::runtime::Builder::new_multi_thread()
            .worker_threads(threads)
            .enable_all()
            .build()
    })?;
    let trials = runtime.block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        // Dropping the measurement kills the process under test.
        tokio::select! {
            trials = measure(&program, &options, &all, threads) => trials,
            _ = terminate.recv() => bail!("interrupted"),
            _ = interrupt.recv() => bail!("interrupted"),
        }
    })?;
    let report = report::write(&ranking::rank(trials), &all, &program)?;
    match writeln!(io::stdout(), "{report}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

async fn measure<'a>(
    program: &Program,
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

    let process = ServiceProcess::start(program, &candidates[0]).await?;
    let workload = requests::prepare(&options.requests, &process.address).await?;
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
            let process = ServiceProcess::start(program, trial.candidate).await?;
            let round = one_round(&process, &workload, options, warm_up, threads).await?;
            process.stop().await;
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
    process: &ServiceProcess,
    workload: &Workload,
    options: &Options,
    warm_up: Duration,
    threads: usize,
) -> Result<Round> {
    let load = LoadGenerator::start(workload, &process.address, options.connections);
    tokio::time::sleep(warm_up).await;

    let before = (process.cpu_time().await?, own_cpu_time()?);
    load.take();
    let start = Instant::now();
    tokio::time::sleep(options.duration).await;
    let (counts, elapsed) = (load.take(), start.elapsed());
    let own = own_cpu_time()?;
    let after = (process.cpu_time().await?, own);

    Ok(Round {
        rate: counts.successes() as f64 / elapsed.as_secs_f64(),
        cpu: after.0.saturating_sub(before.0),
        generator_share: (after.1 - before.1).div_duration_f64(elapsed) / threads as f64,
        counts,
    })
}

fn own_cpu_time() -> Result<Duration> {
    Ok(clock_gettime(ClockId::ProcessCPUTime).try_into()?)
}

fn progress(line: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{line}");
}
