//! Threads other than workers that run user code, as the watchdog sees them.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};

use super::heartbeat::Heartbeats;
use crate::os::clock::{Moment, nanos};
use crate::stats::ThreadStats;

/// What happens to the service if a thread stays blocked for `BOSUN_STALL_FATAL`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum IfStuck {
    CarryOn,
    FailLiveness,
}

pub(super) struct WatchedThread {
    pub(super) stats: Arc<ThreadStats>,
    pub(super) heartbeats: Arc<Heartbeats>,
    pub(super) progress: Progress,
    pub(super) if_stuck: IfStuck,
}

pub(super) enum Progress {
    Runtime(Handle),
    Future(Arc<PollMeter>),
}

impl Progress {
    /// The count of parks and wake-ups, which is odd while parked, and the total of busy time.
    pub(super) fn read(&self, worker: usize) -> (u64, Duration) {
        match self {
            Self::Runtime(handle) => {
                let metrics = handle.metrics();
                let busy = metrics.worker_total_busy_duration(worker);
                (metrics.worker_park_unpark_count(worker), busy)
            }
            Self::Future(meter) => {
                let busy = Duration::from_nanos(meter.busy_nanos.load(Relaxed));
                (meter.edges.load(Relaxed) + 1, busy)
            }
        }
    }
}

/// Measures progress and busy time for a thread that polls one future, and so has no runtime
/// metrics.
#[derive(Default)]
pub(super) struct PollMeter {
    /// Counts the start and the end of each poll.
    edges: AtomicU64,
    busy_nanos: AtomicU64,
}

impl PollMeter {
    pub(super) fn measure<T>(&self, heartbeats: &Heartbeats, poll: impl FnOnce() -> T) -> T {
        let started = Moment::now();
        heartbeats.woke();
        self.edges.fetch_add(1, Relaxed);
        let outcome = poll();
        let busy = nanos(Moment::now().since(started));
        self.busy_nanos.fetch_add(busy, Relaxed);
        self.edges.fetch_add(1, Relaxed);
        heartbeats.parked();
        outcome
    }
}

/// A single-threaded runtime that tells the watchdog when it sleeps and wakes.
pub struct EventLoop {
    pub(super) runtime: Runtime,
    pub(super) heartbeats: Arc<Heartbeats>,
}

impl EventLoop {
    pub fn new(mut builder: Builder) -> io::Result<Self> {
        let heartbeats = Arc::new(Heartbeats::default());
        let (on_park, on_unpark) = (Arc::clone(&heartbeats), Arc::clone(&heartbeats));
        builder
            .on_thread_park(move || on_park.parked())
            .on_thread_unpark(move || on_unpark.woke());
        Ok(Self {
            runtime: builder.build()?,
            heartbeats,
        })
    }

    pub fn handle(&self) -> Handle {
        self.runtime.handle().clone()
    }
}
