//! The bound on requests that wait for their handlers.
//!
//! Each worker caches one free permit. A handler that answers at once takes the cached permit and
//! puts it back, and never touches the count that all workers share.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crossbeam_utils::CachePadded;

pub(super) struct InFlightLimit {
    shared: CachePadded<AtomicUsize>,
    cached: Box<[CachePadded<AtomicBool>]>,
}

impl InFlightLimit {
    pub(super) fn new(count: usize, workers: usize) -> Self {
        Self {
            shared: CachePadded::new(count.into()),
            cached: (0..workers).map(|_| CachePadded::default()).collect(),
        }
    }

    /// False if every permit is taken.
    pub(super) fn try_acquire(&self, worker: usize) -> bool {
        let claim = |permit: &CachePadded<AtomicBool>| permit.swap(false, Relaxed);
        let one_less = |free: usize| free.checked_sub(1);
        claim(&self.cached[worker])
            || self.shared.fetch_update(Relaxed, Relaxed, one_less).is_ok()
            || self.cached.iter().any(claim)
    }

    pub(super) fn release(&self, worker: usize) {
        if self.cached[worker].swap(true, Relaxed) {
            self.shared.fetch_add(1, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests;
