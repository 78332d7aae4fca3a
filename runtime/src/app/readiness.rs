//! Readiness checks. They run on the `checks` thread on a schedule of their own, so a probe only
//! reads the last result, and no number of probes adds load to what is being checked.
//!
//! The main thread records the results, and fails a check whose result is not renewed.

use std::io;
use std::time::Duration;

use bosun_engine::lifecycle::{Lifecycle, Phase, ReadinessCheck};
use bosun_engine::{IfStuck, Threads};
use futures_util::future::join_all;
use tokio::runtime::Handle;
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::time::{sleep, timeout};

use super::background::Repeatable;
use super::tasks::guarded;

const PERIOD: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(2);
/// Above the sum of the two, so only a blocked thread lets a result expire.
const EXPIRY: Duration = Duration::from_secs(5);

pub(super) type Check = (&'static str, Repeatable);

type Outcome = Result<(), String>;

/// Waits for each check's first result, and leaves them running.
pub(super) async fn start(
    checks: Vec<Check>,
    lifecycle: &Lifecycle,
    threads: &Threads,
    runtime: &Handle,
) -> io::Result<()> {
    if checks.is_empty() {
        return Ok(());
    }
    let (mut runners, mut recorders) = (Vec::new(), Vec::new());
    for (name, work) in checks {
        let (results, received) = mpsc::channel(1);
        runners.push(repeat(work, results, lifecycle.clone()));
        let check = lifecycle.add_check(name);
        recorders.push(async move {
            let mut received = received;
            record(&check, &mut received).await;
            tokio::spawn(async move { while record(&check, &mut received).await {} });
        });
    }
    let run_all = async move || drop(join_all(runners).await);
    threads.spawn_future("checks".into(), runtime.clone(), IfStuck::CarryOn, run_all)?;
    join_all(recorders).await;
    Ok(())
}

async fn repeat(mut work: Repeatable, results: Sender<Outcome>, lifecycle: Lifecycle) {
    while lifecycle.phase() <= Phase::Serving {
        let outcome = match timeout(TIMEOUT, guarded(async { work().await })).await {
            Ok(outcome) => outcome.map_err(|error| error.to_string()),
            Err(_) => Err(format!("no answer in {TIMEOUT:?}")),
        };
        let _ = results.send(outcome).await;
        sleep(PERIOD).await;
    }
}

/// Waits for one result or its expiry. Returns whether more will come.
async fn record(check: &ReadinessCheck, results: &mut Receiver<Outcome>) -> bool {
    let outcome = match timeout(EXPIRY, results.recv()).await {
        Ok(Some(outcome)) => outcome,
        Ok(None) => return false,
        Err(_) => Err(format!(
            "no result for {EXPIRY:?}: the checks or app thread is blocked"
        )),
    };
    if check.set_failing(outcome.is_err()) {
        let check = &check.name;
        match outcome {
            Ok(()) => tracing::info!(check, "readiness check passes"),
            Err(error) => tracing::warn!(check, error, "readiness check fails"),
        }
    }
    true
}
