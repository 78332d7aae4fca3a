//! The periodic task that fits the budget to the pod, times out waiters, and returns freed memory
//! to the kernel.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::budget::Budget;
use crate::os::clock::Moment;
use crate::os::memory;

pub(super) const TICK: Duration = Duration::from_millis(100);
/// Usage must stay low for this many ticks before the heap is trimmed, so that steady load never
/// pays for faulting pages back in.
const CALM_TICKS: usize = 5;
const WORTH_TRIMMING: usize = 2 << 20;
/// About how many bytes a connection frees when it closes, beside its charges.
const CONNECTION: usize = 8 * 1024;

/// Detects a lasting fall in an amount of memory.
#[derive(Default)]
struct Ebb {
    recent: [usize; CALM_TICKS],
    peak: usize,
}

impl Ebb {
    /// Takes this tick's amount. Each fall is reported once.
    fn has_fallen(&mut self, bytes: usize) -> bool {
        self.recent.rotate_right(1);
        self.recent[0] = bytes;
        self.peak = self.peak.max(bytes);
        let lately = self.recent.into_iter().max().unwrap_or(0);
        let has_fallen = lately <= self.peak / 2 && self.peak - lately >= WORTH_TRIMMING;
        if has_fallen {
            self.peak = lately;
        }
        has_fallen
    }
}

/// Says when enough has been freed to trim the heap. Charges and open connections are watched
/// separately, since connections that go idle free their buffers and stay open.
#[derive(Default)]
pub(super) struct Falls {
    charges: Ebb,
    connections: Ebb,
}

impl Falls {
    pub(super) fn has_fallen(&mut self, charged: usize, open: usize) -> bool {
        self.charges.has_fallen(charged) | self.connections.has_fallen(open * CONNECTION)
    }
}

/// Runs for the life of the service. `open` returns the number of open connections.
pub(crate) async fn monitor(budget: Arc<Budget>, open: impl Fn() -> usize) {
    let mut falls = Falls::default();
    loop {
        tokio::time::sleep(TICK).await;
        let has_fallen = falls.has_fallen(budget.take_peak(), open());
        // Freed pages that the allocator keeps would otherwise count against the budget.
        let is_squeezed =
            budget.measure() && (budget.waiting() > 0 || !budget.usage().has_plenty());
        if has_fallen || is_squeezed {
            let _ = tokio::task::spawn_blocking(memory::trim).await;
            budget.measure();
        }
        tend(&budget);
    }
}

/// Refuses the waiters that have waited too long, and admits any whose room came free in pieces too
/// small to wake the queue. Cancels stalled peers if they block the remaining waiters.
pub(super) fn tend(budget: &Budget) {
    let now = Moment::now();
    if budget.waiting() > 0 {
        let expired = budget.change_queue(|queue| queue.expire(now));
        expired.into_iter().for_each(Waker::wake);
    }
    budget.reclaim(now);
}
