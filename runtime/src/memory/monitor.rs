//! Keeps the budget fitted to the pod, keeps the queue's clock, and returns freed memory to the kernel.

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
/// About what a connection frees when it closes, beside its charges.
const CONNECTION: usize = 8 * 1024;

/// `open` counts the connections.
pub(crate) async fn monitor(budget: Arc<Budget>, open: impl Fn() -> usize) {
    let (mut recent, mut peak) = ([0; CALM_TICKS], 0);
    for tick in (0..CALM_TICKS).cycle() {
        tokio::time::sleep(TICK).await;
        recent[tick] = budget.take_peak() + open() * CONNECTION;
        peak = peak.max(recent[tick]);
        let lately = recent.into_iter().max().unwrap_or(0);
        let has_fallen = lately <= peak / 2 && peak - lately >= WORTH_TRIMMING;
        // Freed pages that the allocator keeps would otherwise count against the budget.
        let is_squeezed =
            budget.measure() && (budget.waiting() > 0 || !budget.usage().has_plenty());
        if has_fallen || is_squeezed {
            peak = if has_fallen { lately } else { peak };
            let _ = tokio::task::spawn_blocking(memory::trim).await;
            budget.measure();
        }
        tend(&budget);
    }
}

/// Refuses those that have waited too long, admits any whose room came free in small pieces, and
/// makes room for the rest if it must.
pub(super) fn tend(budget: &Budget) {
    let now = Moment::now();
    if budget.waiting() > 0 {
        let expired = budget.change_queue(|queue| queue.expire(now));
        expired.into_iter().for_each(Waker::wake);
    }
    budget.reclaim(now);
}
