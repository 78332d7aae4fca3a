//! Keeps the budget fitted to the process, and returns freed memory to the kernel.

use std::sync::Arc;
use std::time::Duration;

use super::{Budget, Pressure};
use crate::os::memory;

const TICK: Duration = Duration::from_millis(100);
/// Usage must stay low for this many ticks before the heap is trimmed, so that steady load never
/// pays for faulting pages back in.
const CALM_TICKS: usize = 5;
const WORTH_TRIMMING: usize = 2 << 20;

pub(crate) async fn monitor(budget: Arc<Budget>) {
    let (mut recent, mut peak) = ([0; CALM_TICKS], 0);
    for tick in (0..CALM_TICKS).cycle() {
        tokio::time::sleep(TICK).await;
        recent[tick] = budget.take_peak();
        peak = peak.max(recent[tick]);
        let lately = recent.into_iter().max().unwrap_or(0);
        let has_fallen = lately <= peak / 2 && peak - lately >= WORTH_TRIMMING;
        // Freed pages that the allocator keeps would otherwise count against the budget.
        let is_squeezed = budget.measure() && budget.usage().pressure() > Pressure::Low;
        if has_fallen || is_squeezed {
            peak = if has_fallen { lately } else { peak };
            let _ = tokio::task::spawn_blocking(memory::trim).await;
            budget.measure();
        }
        if budget.usage().pressure() == Pressure::Low {
            budget.cancel_overdraft();
        }
        budget.wake_all();
    }
}
