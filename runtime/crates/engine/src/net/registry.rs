//! The open connections: how many there are, on which worker, and how to signal them.
//!
//! Invariant: a connection holds a permit from before its handshake until its descriptor closes, so
//! the cap and the drain see handshakes and WebSockets too.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use slab::Slab;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

use super::{CloseSignal, ConnectionHandle, QUIET};
use crate::os::clock::Moment;
use crate::stats::Stats;

/// How many candidates for eviction one scan of the connections finds.
const CANDIDATES: usize = 256;

pub struct Connections {
    permits: Arc<Semaphore>,
    cap: usize,
    /// Connections taken from a closed listener's queue that have no permit yet.
    without_permit: AtomicUsize,
    /// One shard for each worker, and a last shard for handshakes. A shard is locked when a
    /// connection opens or closes.
    shards: Box<[CachePadded<Mutex<Shard>>]>,
    /// Connections to evict. The one that has been idle longest is last.
    candidates: Mutex<Vec<Arc<ConnectionHandle>>>,
    /// Notified when a connection closes.
    pub(super) closed: Notify,
    stats: Arc<Stats>,
}

struct Shard {
    open: Slab<Arc<ConnectionHandle>>,
    /// The signal that new connections start with.
    signal: CloseSignal,
}

impl Connections {
    pub(crate) fn new(cap: usize, stats: Arc<Stats>) -> Arc<Self> {
        let shard = |_| {
            CachePadded::new(Mutex::new(Shard {
                open: Slab::new(),
                signal: CloseSignal::None,
            }))
        };
        Arc::new(Self {
            permits: Arc::new(Semaphore::new(cap)),
            cap,
            without_permit: AtomicUsize::new(0),
            shards: (0..=stats.workers.len()).map(shard).collect(),
            candidates: Mutex::default(),
            closed: Notify::new(),
            stats,
        })
    }

    pub(super) fn permits(&self) -> Arc<Semaphore> {
        Arc::clone(&self.permits)
    }

    /// How many connections are open, handshakes included.
    pub fn open(&self) -> usize {
        self.without_permit.load(Acquire) + self.cap - self.permits.available_permits()
    }

    pub(super) fn add_without_permit(&self, count: usize) {
        self.without_permit.fetch_add(count, Release);
    }

    pub(super) fn remove_without_permit(&self) {
        self.without_permit.fetch_sub(1, Release);
    }

    /// Counts a connection against a worker.
    pub(crate) fn assign(self: &Arc<Self>, worker: usize, permit: OwnedSemaphorePermit) -> Slot {
        self.stats.workers[worker].connections.increment();
        Slot {
            registration: self.register(worker),
            _permit: permit,
        }
    }

    /// Registers a connection that has no worker yet, so that it can be signalled.
    pub(super) fn register_handshake(self: &Arc<Self>) -> Registration {
        self.register(self.shards.len() - 1)
    }

    fn register(self: &Arc<Self>, shard: usize) -> Registration {
        let mut locked = self.shards[shard].lock();
        let handle = Arc::new(ConnectionHandle::new(locked.signal));
        Registration {
            key: locked.open.insert(Arc::clone(&handle)),
            handle,
            shard,
            connections: Arc::clone(self),
        }
    }

    /// Signals the connections that are open now.
    pub fn signal_open(&self, signal: CloseSignal) {
        for shard in &self.shards {
            shard.lock().open.iter().for_each(|(_, h)| h.send(signal));
        }
    }

    /// Signals every connection, including those that open later.
    pub fn signal_all(&self, signal: CloseSignal) {
        for shard in &self.shards {
            shard.lock().signal = signal;
        }
        self.signal_open(signal);
    }

    /// Closes one of the connections that have been idle longest, if any has been idle for
    /// [`QUIET`].
    pub(crate) fn evict_one(&self) {
        let quiet_since = Moment::now() - QUIET;
        let is_evictable = |handle: &Arc<ConnectionHandle>| {
            handle.is_idle()
                && handle.signal() < CloseSignal::Drain
                && handle.last_active.get() <= quiet_since
        };
        let mut candidates = self.candidates.lock();
        // A connection has closed if this list holds the only reference to its handle.
        candidates.retain(|handle| Arc::strong_count(handle) > 1 && is_evictable(handle));
        if candidates.is_empty() {
            let mut found = Vec::new();
            for shard in &self.shards {
                let shard = shard.lock();
                let open = shard.open.iter().map(|(_, handle)| handle);
                let evictable = open.filter(|handle| is_evictable(handle));
                found.extend(evictable.map(|h| (h.last_active.get(), Arc::clone(h))));
            }
            found.sort_unstable_by_key(|(last_active, _)| Reverse(*last_active));
            let oldest = found.drain(found.len().saturating_sub(CANDIDATES)..);
            candidates.extend(oldest.map(|(_, handle)| handle));
        }
        if let Some(handle) = candidates.pop() {
            handle.send(CloseSignal::Evict);
            self.stats.accept.evicted.increment();
        }
    }

    /// How many connections a worker has.
    pub(crate) fn count(&self, worker: usize) -> usize {
        self.shards[worker].lock().open.len()
    }

    /// A worker's connections that have finished a request since `since`, and whose clients can be
    /// asked to reconnect.
    pub(crate) fn active(&self, worker: usize, since: Moment) -> Vec<Arc<ConnectionHandle>> {
        let shard = self.shards[worker].lock();
        let all = shard.open.iter().map(|(_, handle)| handle);
        all.filter(|handle| handle.last_active.get() >= since)
            .filter(|handle| !handle.is_pinned() && handle.signal() == CloseSignal::None)
            .cloned()
            .collect()
    }

    /// Asks a connection's client to reconnect, so that the boss can choose another worker.
    pub(crate) fn rebalance(&self, handle: &ConnectionHandle) {
        handle.send(CloseSignal::Rebalance);
        self.stats.accept.rebalanced.increment();
    }
}

/// Keeps a connection in the registry.
pub(super) struct Registration {
    pub(super) handle: Arc<ConnectionHandle>,
    shard: usize,
    key: usize,
    connections: Arc<Connections>,
}

impl Drop for Registration {
    fn drop(&mut self) {
        let shard = &self.connections.shards[self.shard];
        shard.lock().open.remove(self.key);
    }
}

/// One connection's place on a worker and under the cap.
#[must_use = "dropping the slot stops counting the connection"]
pub(crate) struct Slot {
    pub(super) registration: Registration,
    _permit: OwnedSemaphorePermit,
}

impl Slot {
    pub(crate) fn worker(&self) -> usize {
        self.registration.shard
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let connections = &self.registration.connections;
        let worker = &connections.stats.workers[self.worker()];
        worker.connections.decrement();
        connections.closed.notify_waiters();
    }
}

#[cfg(test)]
mod tests;
