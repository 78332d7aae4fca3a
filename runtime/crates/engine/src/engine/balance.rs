//! Chooses the worker for each new connection, and moves connections off an overloaded reactor.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::Duration;

use super::EngineContext;
use crate::net::Connections;
use crate::os::clock::Moment;

const NOBODY: usize = usize::MAX;

pub(super) struct WorkerBalancer {
    workers: Box<[WorkerHealth]>,
    connections: Arc<Connections>,
    /// Breaks ties in turn, so that short connections do not all land on the first worker.
    next: AtomicUsize,
    /// The worker for the next connection, which probably comes from the client that was just asked
    /// to reconnect.
    preferred: AtomicUsize,
}

/// What the watchdog last saw of a worker.
#[derive(Default)]
pub(super) struct WorkerHealth {
    /// The worker has made no progress since the previous tick, so it gets no new connection.
    pub(super) is_stuck: AtomicBool,
    /// The share of the last second spent running tasks, in thousandths.
    pub(super) busy_permille: AtomicU64,
}

impl WorkerBalancer {
    pub(super) fn new(context: &EngineContext) -> Self {
        Self {
            workers: (0..context.plan.workers.threads())
                .map(|_| WorkerHealth::default())
                .collect(),
            connections: Arc::clone(&context.net.connections),
            next: AtomicUsize::new(0),
            preferred: AtomicUsize::new(NOBODY),
        }
    }

    pub(super) fn health(&self, worker: usize) -> &WorkerHealth {
        &self.workers[worker]
    }

    /// The worker with the fewest connections, among those that are not stuck.
    pub(super) fn pick(&self) -> usize {
        let workers = &self.workers;
        let preferred = self.preferred.swap(NOBODY, Relaxed);
        let first = self.next.fetch_add(1, Relaxed) % workers.len();
        let load = |&i: &usize| {
            let stuck = workers[i].is_stuck.load(Relaxed);
            (stuck, i != preferred, self.connections.count(i))
        };
        let in_turn = (first..workers.len()).chain(0..first);
        in_turn.min_by_key(load).unwrap_or(first)
    }

    /// While the same reactor stays overloaded, asks one of its clients a second to reconnect.
    pub(super) async fn rebalance(self: Arc<Self>) {
        const PERIOD: Duration = Duration::from_secs(1);
        const PERIODS_BEFORE_MOVING: u32 = 3;
        let workers = &self.workers;
        let mut streak = (NOBODY, 0);
        while workers.len() > 1 {
            let since = Moment::now();
            tokio::time::sleep(PERIOD).await;
            let mut active: Vec<_> = (0..workers.len())
                .map(|i| self.connections.active(i, since))
                .collect();
            let loads = workers
                .iter()
                .zip(&active)
                .map(|(worker, active)| WorkerLoad {
                    busy_permille: worker.busy_permille.load(Relaxed),
                    active: active.len(),
                });
            let Some((from, to)) = uneven(&Vec::from_iter(loads)) else {
                streak = (NOBODY, 0);
                continue;
            };
            streak = (from, if streak.0 == from { streak.1 + 1 } else { 1 });
            if streak.1 >= PERIODS_BEFORE_MOVING
                && let Some(handle) = fastrand::choice(active.swap_remove(from))
            {
                self.preferred.store(to, Relaxed);
                self.connections.rebalance(&handle);
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct WorkerLoad {
    busy_permille: u64,
    /// Connections that finished a request in the last period.
    active: usize,
}

/// The busiest and the idlest reactor, if moving a connection between them would help.
fn uneven(loads: &[WorkerLoad]) -> Option<(usize, usize)> {
    let from = (0..loads.len()).max_by_key(|&i| loads[i])?;
    let to = (0..loads.len()).min_by_key(|&i| loads[i])?;
    let (high, low) = (loads[from], loads[to]);
    let gap = high.busy_permille - low.busy_permille;
    // Moving a connection that accounts for the whole gap would only move the overload.
    let carried = high.busy_permille / high.active.max(1) as u64;
    let is_busier = gap > 250 && gap > carried;
    (is_busier || high.active >= 2 * low.active + 2).then_some((from, to))
}

#[cfg(test)]
mod tests;
