//! The totals of all connections' charges, and the locks around the queue and the list of stalled
//! peers.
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

/// A worker adds its charges to the shared totals in batches of this many bytes.
const BATCH: usize = 128 * 1024;

/// No memory came free in time.
#[derive(Debug, thiserror::Error)]
#[error("the service has no memory for this message; try again shortly")]
pub struct OutOfMemory;

/// What a shortage of memory did to a request or a message. Each variant is a metric's label.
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
    /// The size of the largest ordinary message, which is `BOSUN_MAX_BODY`.
    pub usual_message: usize,
    capacity: AtomicUsize,
    /// The bytes that the pod held when its memory was last measured.
    held: AtomicUsize,
    totals: BytesByKind,
    /// For each worker, the charges that it has yet to add to the totals.
    batches: Box<[BytesByKind]>,
    pub(super) promised: AtomicUsize,
    pub(super) lendable: AtomicUsize,
    /// The highest use since the monitor last asked.
    peak: AtomicUsize,
    pub(super) footprint: Footprint,
    /// Resident memory after the last trim of the heap. Until resident memory changes, another trim
    /// would gain nothing.
    trimmed_to: AtomicUsize,
    /// Bytes charged since the footprint was measured.
    unmeasured: AtomicUsize,
    /// Bytes freed since the queue last tried to admit its waiters.
    freed: AtomicUsize,

    queue: Mutex<Queue>,
    waiting: AtomicUsize,
    admitted: AtomicUsize,
    /// When the next delayed refusal of an upload is due, and the bytes that delayed refusals hold.
    pub(super) refusals: Mutex<(Moment, usize)>,
    /// The connections and streams whose peers have stalled, keyed by the bytes that they hold and
    /// then by an id.
    pub(super) stalled: Mutex<BTreeMap<(usize, u64), Waker>>,
    pub(super) next_stall: AtomicU64,
    /// Locked by the one message that is waiting for room to be decoded, and can no longer be
    /// refused.
    pub(super) decoding: tokio::sync::Mutex<()>,
    /// How many HTTP/2 connections share the memory for flow-control windows above the default
    /// size.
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
    pub fn waiting(&self) -> usize {
        self.waiting.load(Relaxed)
    }

    /// How large each waiter's buffers may be, so that all of them fit in half of the budget.
    /// Admitted messages count too, since their connections may be the next to wait. `None` if
    /// nothing waits.
    pub(crate) fn room_for_each_waiter(&self) -> Option<usize> {
        let waiting = Some(self.waiting()).filter(|&waiting| waiting > 0)?;
        Some(self.capacity.load(Relaxed) / 2 / (waiting + self.admitted.load(Relaxed)))
    }

    /// What the pod had left below its limit, when it was last measured.
    pub(crate) fn headroom(&self) -> usize {
        usage::headroom(self.limit, self.planned, self.held.load(Relaxed))
    }

    pub fn shortages(&self, effect: Shortage) -> u64 {
        self.shortages[effect as usize].0.load(Relaxed)
    }

    /// Counts one effect of a shortage, and logs it now and then.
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

    /// The change in use after which memory is measured again, or the queue tries to admit its
    /// waiters.
    pub(super) fn step(&self) -> usize {
        self.planned / 128
    }

    /// The bytes that waiters may hold between them. A quarter of the room for messages is left for
    /// admitted messages.
    pub(super) fn waiting_room(&self) -> usize {
        let (usage, refusals) = (self.usage(), self.refusals.lock().1);
        usage.capacity.saturating_sub(usage.overhead + refusals) / 4 * 3
    }

    /// Reads the queue, or changes the queue in a way that frees no memory.
    pub(super) fn with_queue<T>(&self, action: impl FnOnce(&mut Queue) -> T) -> T {
        let mut queue = self.queue.lock();
        let result = action(&mut queue);
        self.waiting.store(queue.len(), Relaxed);
        self.admitted.store(queue.admitted(), Relaxed);
        result
    }

    /// Changes the queue, and then admits the waiters that fit.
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

    /// Fits the budget to what the pod really holds. Returns whether the budget is now below the
    /// planned size.
    pub(super) fn measure(&self) -> bool {
        let usage = self.usage();
        let unexplained = self.footprint.unexplained(&usage);
        (self.held).store(unexplained + usage.used() - usage.promised, Relaxed);
        let capacity = usage::capacity(self.limit, self.planned, unexplained);
        self.capacity.store(capacity, Relaxed);
        capacity < self.planned
    }

    /// Whether `fits` holds. If trimming the heap could make it hold, this trims first.
    ///
    /// Memory that the allocator keeps counts against the budget until the monitor's next tick,
    /// which is too late for a caller that cannot wait.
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
