//! What all connections hold together, and the locks around those who wait and those who stall.
//!
//! Invariant: a small request takes no lock here, and seldom writes to a shared cache line.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicU64, AtomicUsize};
use std::task::Waker;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::footprint::Footprint;
use super::queue::Queue;
use super::usage::{self, Kind, Usage};
use crate::os::clock::{Moment, Throttle};
use crate::os::memory;

/// A worker adds to the totals in batches of this.
const BATCH: usize = 128 * 1024;

/// No memory came free in time.
#[derive(Debug, thiserror::Error)]
#[error("the service has no memory for this message; try again shortly")]
pub struct OutOfMemory;

/// What a shortage of memory did to some work. Each is a metric's label.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    Waited,
    Refused,
    Cancelled,
}

impl Shortage {
    pub const ALL: [Self; 3] = [Self::Waited, Self::Refused, Self::Cancelled];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Waited => "waited",
            Self::Refused => "refused",
            Self::Cancelled => "cancelled",
        }
    }
}

/// Indexed by [`Kind`].
type BytesByKind = CachePadded<[AtomicIsize; 3]>;

pub struct Budget {
    limit: usize,
    pub(super) planned: usize,
    /// The size of the largest ordinary message.
    pub usual_message: usize,
    capacity: AtomicUsize,
    /// What the pod held when it was last measured.
    held: AtomicUsize,
    totals: BytesByKind,
    /// For each worker, what it has yet to add to the totals.
    batches: Box<[BytesByKind]>,
    pub(super) promised: AtomicUsize,
    pub(super) lendable: AtomicUsize,
    /// The highest use since the monitor last asked.
    peak: AtomicUsize,
    pub(super) footprint: Footprint,
    /// Resident memory after the last trim. Until that changes, another would gain nothing.
    trimmed_to: AtomicUsize,
    /// Bytes charged since the footprint was measured, and freed since the queue had a turn.
    unmeasured: AtomicUsize,
    freed: AtomicUsize,

    queue: Mutex<Queue>,
    waiting: AtomicUsize,
    admitted: AtomicUsize,
    /// When the next refusal of an upload is due, and what those that wait for their turn hold.
    pub(super) refusals: Mutex<(Moment, usize)>,
    /// The holders whose peers have stalled, by what they hold and then by an id.
    pub(super) stalled: Mutex<BTreeMap<(usize, u64), Waker>>,
    pub(super) next_stall: AtomicU64,
    /// Held by the one decoded form that cannot be refused and is waiting for room.
    pub(super) decoding: tokio::sync::Mutex<()>,
    /// The HTTP/2 connections that share the room for windows above the default.
    pub wide_connections: AtomicUsize,
    /// Indexed by [`Shortage`].
    shortages: [(AtomicU64, Throttle); 3],
}

impl Budget {
    pub(crate) fn new(
        limit: usize,
        planned: usize,
        usual_message: usize,
        workers: usize,
        footprint: Footprint,
    ) -> Arc<Self> {
        Arc::new(Self {
            limit,
            planned,
            usual_message,
            capacity: planned.into(),
            held: 0.into(),
            totals: BytesByKind::default(),
            batches: (0..workers).map(|_| BytesByKind::default()).collect(),
            promised: 0.into(),
            lendable: 0.into(),
            peak: 0.into(),
            footprint,
            trimmed_to: 0.into(),
            unmeasured: 0.into(),
            freed: 0.into(),
            queue: Mutex::default(),
            waiting: 0.into(),
            admitted: 0.into(),
            refusals: Mutex::new((Moment::ZERO, 0)),
            stalled: Mutex::default(),
            next_stall: 0.into(),
            decoding: Default::default(),
            wide_connections: 0.into(),
            shortages: Default::default(),
        })
    }

    #[inline]
    pub fn usage(&self) -> Usage {
        let total = |kind: Kind| self.totals[kind as usize].load(Relaxed).max(0) as usize;
        Usage {
            capacity: self.capacity.load(Relaxed),
            overhead: total(Kind::Overhead),
            payload: total(Kind::Payload),
            socket: total(Kind::Socket),
            promised: self.promised.load(Relaxed),
            lendable: self.lendable.load(Relaxed),
        }
    }

    /// How many messages and requests are waiting for memory.
    #[inline]
    pub fn waiting(&self) -> usize {
        self.waiting.load(Relaxed)
    }

    /// How large each waiter's buffers may be, for all to fit in their room with some to spare. Those
    /// that have been admitted may be the next to wait. `None` if nobody waits.
    #[inline]
    pub(crate) fn room_for_each_waiter(&self) -> Option<usize> {
        let waiting = Some(self.waiting()).filter(|&waiting| waiting > 0)?;
        Some(self.capacity.load(Relaxed) / 2 / (waiting + self.admitted.load(Relaxed)))
    }

    /// What the pod had left below its limit, when it was last measured.
    #[inline]
    pub(crate) fn headroom(&self) -> usize {
        usage::headroom(self.limit, self.planned, self.held.load(Relaxed))
    }

    pub fn shortages(&self, effect: Shortage) -> u64 {
        self.shortages[effect as usize].0.load(Relaxed)
    }

    /// Counts what a shortage has done, and logs that now and then.
    #[cold]
    pub fn note(&self, effect: Shortage) {
        let (total, logged) = &self.shortages[effect as usize];
        total.fetch_add(1, Relaxed);
        if let Some(count) = logged.allow() {
            let (usage, waiting, effect) = (self.usage(), self.waiting(), effect.as_str());
            let (used, budget) = (usage.used(), usage.capacity);
            let advice = "raise the memory limit (BOSUN_MEMORY_LIMIT) or add replicas";
            tracing::warn!(
                effect,
                count,
                used,
                budget,
                waiting,
                advice,
                "memory is short"
            );
        }
    }

    #[inline]
    pub(super) fn add(&self, worker: usize, kind: Kind, change: isize) {
        let batch = &self.batches[worker][kind as usize];
        if (batch.fetch_add(change, Relaxed) + change).unsigned_abs() >= BATCH {
            self.add_to_total(kind, batch.swap(0, Relaxed));
        }
    }

    fn add_to_total(&self, kind: Kind, change: isize) {
        self.totals[kind as usize].fetch_add(change, Relaxed);
        let has_reached_step = |count: &AtomicUsize| {
            let sum = count.fetch_add(change.unsigned_abs(), Relaxed) + change.unsigned_abs();
            sum >= self.step() && count.swap(0, Relaxed) > 0
        };
        if change > 0 {
            self.peak.fetch_max(self.usage().used(), Relaxed);
            if has_reached_step(&self.unmeasured) {
                self.measure();
            }
        } else if self.waiting() > 0 && has_reached_step(&self.freed) {
            self.change_queue(|_| ());
        }
    }

    /// The change in use after which memory is measured again, or the queue has a turn.
    pub(super) fn step(&self) -> usize {
        self.planned / 128
    }

    /// What waiters may hold. A quarter of the room for messages is left for those that are admitted.
    pub(super) fn waiting_room(&self) -> usize {
        let (usage, refusals) = (self.usage(), self.refusals.lock().1);
        usage.capacity.saturating_sub(usage.overhead + refusals) / 4 * 3
    }

    /// Looks at the queue, or changes it in a way that makes no room.
    pub(super) fn with_queue<T>(&self, action: impl FnOnce(&mut Queue) -> T) -> T {
        let mut queue = self.queue.lock();
        let result = action(&mut queue);
        self.waiting.store(queue.len(), Relaxed);
        self.admitted.store(queue.admitted(), Relaxed);
        result
    }

    /// Changes the queue, and admits those whose turn has then come.
    pub(super) fn change_queue<T>(&self, change: impl FnOnce(&mut Queue) -> T) -> T {
        let (result, wakers) = self.with_queue(|queue| {
            let result = change(queue);
            let admitted = queue.admit(self.usage(), Moment::now());
            self.promised.fetch_add(admitted.bytes, Relaxed);
            (result, admitted.wakers)
        });
        wakers.into_iter().for_each(Waker::wake);
        result
    }

    /// Fits the budget to what the pod really holds, and says whether that shrank it.
    pub(super) fn measure(&self) -> bool {
        let usage = self.usage();
        let unexplained = self.footprint.unexplained(&usage);
        (self.held).store(unexplained + usage.used() - usage.promised, Relaxed);
        let capacity = usage::capacity(self.limit, self.planned, unexplained);
        self.capacity.store(capacity, Relaxed);
        capacity < self.planned
    }

    /// Whether `fits` holds, if need be once the allocator has given back what has been freed.
    ///
    /// That memory counts against the budget until the monitor's next tick, which is too late for
    /// a caller that cannot wait.
    pub(super) fn fits_once_trimmed(&self, fits: impl Fn(Usage) -> bool) -> bool {
        let (usage, capacity) = (self.usage(), self.planned);
        if fits(usage) {
            return true;
        }
        let resident = || self.footprint.resident();
        if fits(Usage { capacity, ..usage })
            && resident().abs_diff(self.trimmed_to.load(Relaxed)) >= self.step()
        {
            memory::trim();
            self.trimmed_to.store(resident(), Relaxed);
            self.measure();
        }
        fits(self.usage())
    }

    pub(super) fn take_peak(&self) -> usize {
        let used = self.usage().used();
        self.peak.swap(used, Relaxed).max(used)
    }
}
