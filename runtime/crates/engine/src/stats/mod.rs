//! Counters that threads write and observers read. No decision of the engine depends on them.
//!
//! Invariant: a request writes only to its own reactor's [`WorkerStats`], so reactors share no lock
//! and no cache line. Observers add up the reactors' figures.

mod code;
mod consumers;
mod histogram;
mod reasons;
mod requests;
mod stalls;
mod values;

use std::collections::BTreeSet;
use std::sync::Arc;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

pub use self::code::Code;
pub use self::consumers::{ConsumerNames, ConsumerStats, Operation};
pub use self::histogram::Histogram;
pub use self::reasons::{Limit, Refusal, Shed};
pub(crate) use self::requests::RequestStats;
pub use self::requests::{KnownMethod, Outcome};
pub(crate) use self::stalls::{Diagnosis, StallLog, StallSpan};
pub use self::stalls::{Stall, StallCause, StallGroup};
pub use self::values::Counter;
pub(crate) use self::values::Gauge;

/// Everything that one service counts.
#[derive(Debug)]
pub struct Stats {
    /// One for each reactor, or for each thread of a shared runtime.
    pub workers: Box<[CachePadded<WorkerStats>]>,
    /// In the plan's order.
    pub pools: Box<[Arc<PoolStats>]>,
    /// In the settings' order.
    pub listeners: Box<[CachePadded<ListenerStats>]>,
    pub accept: CachePadded<AcceptStats>,
    requests_refused: [Counter; Shed::ALL.len()],
    /// Boss, reactor and pool loops started again after they died.
    pub restarts: Counter,
    /// Background tasks that returned an error or panicked.
    pub task_failures: Counter,
    /// 1 while the settings file on disk is one that was refused.
    pub settings_refused: Gauge,
    /// 1 while the certificate on disk is one that was refused.
    pub certificate_refused: Gauge,
    pub consumers: Mutex<Vec<Arc<ConsumerStats>>>,
    threads: Mutex<Vec<Arc<ThreadStats>>>,
    /// The threads whose reported stall has not ended.
    pub stalled: Mutex<BTreeSet<String>>,
    pub stalls: StallLog,
}

impl Stats {
    pub fn new<'a>(
        workers: usize,
        pools: impl IntoIterator<Item = &'a str>,
        listeners: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let listener = |name: &str| ListenerStats {
            name: name.to_owned(),
            ..ListenerStats::default()
        };
        let pool = |name: &str| PoolStats {
            name: name.to_owned(),
            ..PoolStats::default()
        };
        Self {
            workers: (0..workers).map(|_| CachePadded::default()).collect(),
            pools: pools.into_iter().map(pool).map(Arc::new).collect(),
            listeners: listeners
                .into_iter()
                .map(listener)
                .map(CachePadded::new)
                .collect(),
            accept: CachePadded::default(),
            requests_refused: Default::default(),
            restarts: Counter::default(),
            task_failures: Counter::default(),
            settings_refused: Gauge::default(),
            certificate_refused: Gauge::default(),
            consumers: Mutex::default(),
            threads: Mutex::default(),
            stalled: Mutex::default(),
            stalls: StallLog::default(),
        }
    }

    pub fn requests_refused(&self, reason: Shed) -> &Counter {
        &self.requests_refused[reason as usize]
    }

    /// A counter's sum over the listeners.
    pub fn total(&self, counter: impl Fn(&ListenerStats) -> &Counter) -> u64 {
        self.listeners.iter().map(|one| counter(one).get()).sum()
    }

    pub(crate) fn add_thread(&self, name: String) -> Arc<ThreadStats> {
        let thread = Arc::new(ThreadStats {
            name,
            ..ThreadStats::default()
        });
        self.threads.lock().push(Arc::clone(&thread));
        thread
    }

    /// The watched threads other than workers, in the order of their start.
    pub fn threads(&self) -> Vec<Arc<ThreadStats>> {
        self.threads.lock().clone()
    }
}

#[derive(Debug, Default)]
pub struct WorkerStats {
    pub requests: Mutex<RequestStats>,
    pub connections: Gauge,
    /// Nanoseconds spent running tasks. The watchdog updates this field and the fields below.
    pub busy_nanos: Gauge,
    /// The share of the last second spent running tasks, in thousandths.
    pub busy_permille: Gauge,
    /// How long a task that became ready waited for its turn, sampled on each watchdog tick.
    pub loop_delay: Mutex<Histogram>,
    pub stalls: Counter,
}

/// The figures of a thread other than a worker. The watchdog updates them.
#[derive(Debug, Default)]
pub struct ThreadStats {
    pub name: String,
    pub busy_nanos: Gauge,
    pub stalls: Counter,
}

#[derive(Debug, Default)]
pub struct PoolStats {
    pub name: String,
    /// The current number of threads, which a reload can change. Zero when jobs run inline.
    pub threads: Gauge,
    pub capacity: Gauge,
    pub queued: Gauge,
    pub running: Gauge,
    pub wait: Mutex<Histogram>,
    pub run: Mutex<Histogram>,
    pub panics: Counter,
    /// Jobs that never ran, indexed by [`Refusal`].
    refused: [Counter; Refusal::ALL.len()],
}

impl PoolStats {
    pub fn refused(&self, reason: Refusal) -> &Counter {
        &self.refused[reason as usize]
    }
}

#[derive(Debug, Default)]
pub struct ListenerStats {
    pub name: String,
    pub accepted: Counter,
    /// Connections that the CIDR lists or the admission hook refused.
    pub denied: Counter,
    pub open: Gauge,
    /// Connections whose handler returned an error of its own.
    pub errors: Counter,
    pub panics: Counter,
    closed: [Counter; Limit::ALL.len()],
}

impl ListenerStats {
    /// Connections closed for a limit.
    pub fn closed(&self, limit: Limit) -> &Counter {
        &self.closed[limit as usize]
    }
}

#[derive(Debug, Default)]
pub struct AcceptStats {
    /// Times that accepting paused, at the connection cap or the file limit.
    pub pauses: Counter,
    /// Idle connections closed to make room.
    pub evicted: Counter,
    /// Connections asked to reconnect to even out the reactors.
    pub rebalanced: Counter,
    pub handshakes: Counter,
    /// TLS handshakes that failed or timed out.
    pub handshakes_failed: Counter,
}
