//! The bound on requests that await a response.
//!
//! Each worker keeps one free place at hand. A handler that answers at once takes that one and puts
//! it back, and never touches the count that all workers share.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

pub(super) struct Places {
    shared: CachePadded<AtomicUsize>,
    at_hand: Box<[CachePadded<AtomicBool>]>,
}

impl Places {
    pub(super) fn new(count: usize, workers: usize) -> Self {
        Self {
            shared: CachePadded::new(count.into()),
            at_hand: (0..workers).map(|_| CachePadded::default()).collect(),
        }
    }

    /// False if every place is taken.
    #[inline]
    pub(super) fn take(&self, worker: usize) -> bool {
        let claim = |place: &CachePadded<AtomicBool>| place.swap(false, Relaxed);
        let one_less = |free: usize| free.checked_sub(1);
        claim(&self.at_hand[worker])
            || self.shared.fetch_update(Relaxed, Relaxed, one_less).is_ok()
            || self.at_hand.iter().any(claim)
    }

    #[inline]
    pub(super) fn give_back(&self, worker: usize) {
        if self.at_hand[worker].swap(true, Relaxed) {
            self.shared.fetch_add(1, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bound_is_exact_whichever_workers_ask() {
        let (places, mut taken) = (Places::new(5, 3), 0);
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let worker = random.usize(..3);
            if taken > 0 && random.bool() {
                places.give_back(worker);
                taken -= 1;
            } else {
                assert_eq!(places.take(worker), taken < 5);
                taken = 5.min(taken + 1);
            }
        }
    }
}
