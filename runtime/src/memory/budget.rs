//! What all connections hold together, and who is waiting for it to fall.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU64, AtomicUsize};
use std::task::Waker;
use std::time::Duration;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::policy::{self, Usage};
use crate::os::clock::{AtomicMoment, Moment};
use crate::os::memory::{self, Resident};

/// A worker adds to the totals in batches of this, so small requests write to no shared cache line.
const BATCH: usize = 128 * 1024;

/// A shortage counts as current for this long after it was last seen.
const RECENT: Duration = Duration::from_secs(2);

/// What charged bytes are.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    /// The state and buffers of a connection or a stream.
    Overhead,
    /// Messages, in either direction.
    Payload,
}

/// Indexed by [`Kind`].
type BytesByKind = CachePadded<[AtomicIsize; 2]>;

pub(crate) struct Budget {
    limit: usize,
    planned: usize,
    /// The size of the largest ordinary message.
    pub(crate) usual_message: usize,
    capacity: AtomicUsize,
    totals: BytesByKind,
    /// For each worker, what it has yet to add to the totals.
    batches: Box<[BytesByKind]>,
    /// The highest total since the monitor last asked.
    peak: AtomicUsize,
    resident: Resident,
    /// Bytes charged since resident memory was last measured.
    unmeasured: AtomicUsize,
    /// Resident memory after the last trim for a message. Until it changes, another would gain nothing.
    trimmed_to: AtomicUsize,

    /// By the order in which they began to wait.
    waiters: Mutex<BTreeMap<u64, Waker>>,
    has_waiters: AtomicBool,
    /// Bytes freed since the waiters were last woken.
    freed: AtomicUsize,
    next_id: AtomicU64,
    /// The one message that may be read past the marks, so that some message always finishes.
    overdraft: AtomicU64,
    /// When a message that had found no room last finished.
    pub(crate) last_turnover: AtomicMoment,
    /// Held by the one charge that cannot be refused and is waiting for room.
    pub(super) turn: tokio::sync::Mutex<()>,
    last_wait: AtomicMoment,
    last_refusal: AtomicMoment,
}

impl Budget {
    /// No message has this id.
    pub(super) const NOBODY: u64 = 0;

    pub(crate) fn new(
        limit: usize,
        planned: usize,
        usual_message: usize,
        workers: usize,
    ) -> Arc<Self> {
        Arc::new(Self {
            limit,
            planned,
            usual_message,
            capacity: planned.into(),
            totals: BytesByKind::default(),
            batches: (0..workers).map(|_| BytesByKind::default()).collect(),
            peak: 0.into(),
            resident: Resident::open(),
            unmeasured: 0.into(),
            trimmed_to: 0.into(),
            waiters: Mutex::default(),
            has_waiters: false.into(),
            freed: 0.into(),
            next_id: (Self::NOBODY + 1).into(),
            overdraft: Self::NOBODY.into(),
            last_turnover: AtomicMoment::new(Moment::ZERO),
            turn: Default::default(),
            last_wait: AtomicMoment::new(Moment::ZERO),
            last_refusal: AtomicMoment::new(Moment::ZERO),
        })
    }

    #[inline]
    pub(crate) fn usage(&self) -> Usage {
        let total = |kind: Kind| self.totals[kind as usize].load(Relaxed).max(0) as usize;
        Usage {
            capacity: self.capacity.load(Relaxed),
            overhead: total(Kind::Overhead),
            payload: total(Kind::Payload),
        }
    }

    /// Whether some message has lately had to wait for memory, or some work was refused.
    pub(crate) fn is_short(&self, now: Moment) -> bool {
        now.since(self.last_wait.get()) < RECENT || self.is_refusing(now)
    }

    /// Whether work was lately refused for want of room.
    pub(crate) fn is_refusing(&self, now: Moment) -> bool {
        now.since(self.last_refusal.get()) < RECENT
    }

    pub(crate) fn note_refusal(&self) {
        self.last_refusal.set(Moment::now());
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
            self.peak.fetch_max(self.usage().total(), Relaxed);
            if has_reached_step(&self.unmeasured) {
                self.measure();
            }
        } else if self.has_waiters.load(Relaxed) && has_reached_step(&self.freed) {
            self.wake_all();
        }
    }

    /// The change in use after which memory is measured again, or waiters are woken.
    pub(super) fn step(&self) -> usize {
        self.planned / 128
    }

    /// The budget in force, measured afresh if `bytes` are enough to matter.
    ///
    /// The allocator keeps what the last decoded message has freed. If that may be all that is in
    /// the way, it is given back now, since the monitor would be too late for the next message.
    pub(super) fn capacity_before(&self, bytes: usize) -> usize {
        if bytes >= self.step() && self.measure() {
            let (usage, planned) = (self.usage(), self.planned);
            let resident = || self.resident.read().unwrap_or(0);
            if !usage.may_decode(bytes)
                && (Usage {
                    capacity: planned,
                    ..usage
                })
                .may_decode(bytes)
                && resident().abs_diff(self.trimmed_to.load(Relaxed)) >= self.step()
            {
                memory::trim();
                self.trimmed_to.store(resident(), Relaxed);
                self.measure();
            }
        }
        self.capacity.load(Relaxed)
    }

    /// Whether `bytes` of payload would be admitted if nothing else were held.
    pub(crate) fn could_hold(&self, bytes: usize) -> bool {
        (Usage {
            capacity: self.planned,
            ..Usage::default()
        })
        .may_decode(bytes)
    }

    /// Fits the budget to the process's resident memory, and says whether that shrank it.
    pub(super) fn measure(&self) -> bool {
        let resident = self.resident.read().unwrap_or(0);
        let unexplained = resident.saturating_sub(self.usage().total());
        let capacity = policy::capacity(self.limit, self.planned, unexplained);
        self.capacity.store(capacity, Relaxed);
        capacity < self.planned
    }

    pub(super) fn take_peak(&self) -> usize {
        let total = self.usage().total();
        self.peak.swap(total, Relaxed).max(total)
    }

    pub(super) fn new_id(&self) -> u64 {
        self.next_id.fetch_add(1, Relaxed)
    }

    pub(super) fn wait(&self, id: u64, waker: &Waker) {
        self.last_wait.set(Moment::now());
        self.waiters.lock().insert(id, waker.clone());
        self.has_waiters.store(true, Relaxed);
    }

    pub(super) fn stop_waiting(&self, id: u64) {
        self.waiters.lock().remove(&id);
    }

    /// The monitor calls this on each tick too, so a wake-up that a race loses is only late.
    pub(super) fn wake_all(&self) {
        if self.has_waiters.swap(false, Relaxed) {
            let waiters = std::mem::take(&mut *self.waiters.lock());
            waiters.into_values().for_each(Waker::wake);
        }
    }

    /// Whether `id` has the overdraft, now or from before.
    pub(super) fn try_overdraft(&self, id: u64) -> bool {
        let overdraft = &self.overdraft;
        let taken = overdraft.compare_exchange(Self::NOBODY, id, Relaxed, Relaxed);
        taken.is_ok() || taken == Err(id)
    }

    pub(super) fn return_overdraft(&self, id: u64) {
        let overdraft = &self.overdraft;
        let returned = overdraft.compare_exchange(id, Self::NOBODY, Relaxed, Relaxed);
        let oldest = returned.ok().and_then(|_| self.waiters.lock().pop_first());
        if let Some((_, waker)) = oldest {
            waker.wake();
        }
    }

    /// For when there is plenty again, so that a long-lived stream does not keep the overdraft.
    pub(super) fn cancel_overdraft(&self) {
        self.overdraft.store(Self::NOBODY, Relaxed);
    }
}
