//! Readiness checks. They run on the `app` thread on a schedule of their own, so a probe only reads
//! the last result, and no number of probes adds load to what is being checked.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::App;
use super::background::Repeatable;
use super::tasks::guarded;
use crate::error::Error;
use crate::lifecycle::{Lifecycle, Phase};

const PERIOD: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(2);

/// Runs each check once, and leaves them running.
pub(super) async fn start(app: &mut App) {
    let first = |(name, mut check): (&'static str, Repeatable)| {
        let lifecycle = app.lifecycle.clone();
        async move {
            run(name, &mut check, &lifecycle).await;
            tokio::spawn(async move {
                loop {
                    sleep(PERIOD).await;
                    if lifecycle.phase() > Phase::Serving {
                        return;
                    }
                    run(name, &mut check, &lifecycle).await;
                }
            });
        }
    };
    join_all(std::mem::take(&mut app.checks).into_iter().map(first)).await;
}

async fn run(check: &str, work: &mut Repeatable, lifecycle: &Lifecycle) {
    let outcome = timeout(TIMEOUT, guarded(async { work().await })).await;
    let late = |_| Err(Error::internal(format!("no answer in {TIMEOUT:?}")));
    let outcome = outcome.unwrap_or_else(late);
    if lifecycle.set_failing(check, outcome.is_err()) {
        match outcome {
            Ok(()) => tracing::info!(check, "readiness check passes"),
            Err(error) => tracing::warn!(check, %error, "readiness check fails"),
        }
    }
}
