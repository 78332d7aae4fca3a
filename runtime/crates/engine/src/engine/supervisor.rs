//! Restarts a thread's loop after a panic, and fails liveness if loops keep dying. Runs on the main
//! thread.

use std::collections::VecDeque;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep, sleep_until};

use crate::lifecycle::Lifecycle;
use crate::stats::Stats;

/// This many deaths within `PERIOD` fail liveness, until the oldest of them is older than that.
const TOLERANCE: usize = 5;
const PERIOD: Duration = Duration::from_secs(60);
/// Each recent death delays a restart by this much, so a loop that cannot run does not spin.
const BACKOFF: Duration = Duration::from_millis(25);
const FAULT: &str = "threads keep dying";

pub(super) struct Death {
    pub(super) name: String,
    /// The thread waits for a message on this channel before it runs its loop again.
    pub(super) restart: mpsc::Sender<()>,
}

pub(super) async fn run(
    mut deaths: UnboundedReceiver<Death>,
    lifecycle: Lifecycle,
    stats: Arc<Stats>,
) {
    let mut recent = VecDeque::<Instant>::new();
    loop {
        let forgiven = recent.front().map(|&oldest| oldest + PERIOD);
        let death = tokio::select! {
            death = deaths.recv() => match death {
                Some(death) => death,
                None => return,
            },
            () = sleep_until(forgiven.unwrap_or_else(Instant::now)), if forgiven.is_some() => {
                recent.pop_front();
                lifecycle.set_fatal(FAULT, false);
                continue;
            }
        };
        let backoff = BACKOFF * recent.len() as u32;
        if recent.len() == TOLERANCE {
            recent.pop_front();
        }
        recent.push_back(Instant::now());
        stats.restarts.increment();
        tracing::error!(name = death.name, "a thread's loop died; starting it again");
        if recent.len() == TOLERANCE && lifecycle.set_fatal(FAULT, true) {
            tracing::error!("threads keep dying; failing liveness");
        }
        sleep(backoff).await;
        let _ = death.restart.send(());
    }
}

#[cfg(test)]
mod tests;
