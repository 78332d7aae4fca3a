//! What each part of a service did in one window of time.

use serde::Serialize;

/// Shares are from 0 to 1.
#[derive(Default, Serialize)]
pub(super) struct Measurements {
    pub(super) cpu: Cpu,
    pub(super) memory: Memory,
    pub(super) accept: Accept,
    pub(super) listeners: Vec<ListenerRow>,
    pub(super) requests_refused_per_second: f64,
    pub(super) refused_for_memory_per_second: f64,
    pub(super) reactors: Vec<ReactorRow>,
    /// The other threads that are watched.
    pub(super) threads: Vec<ThreadRow>,
    pub(super) consumers: Vec<ConsumerRow>,
    pub(super) pools: Vec<PoolRow>,
    /// The slowest first, as are the next.
    pub(super) routes: Vec<LatencyRow>,
    pub(super) upstreams: Vec<LatencyRow>,
    /// The one that last happened comes first.
    pub(super) stalls: Vec<StallRow>,
    /// Tasks move between threads already, so that is no remedy.
    #[serde(skip)]
    pub(super) steals: bool,
    /// So `BOSUN_WORKER_THREADS` would be refused.
    #[serde(skip)]
    pub(super) has_one_reactor_by_model: bool,
}

/// In CPUs.
#[derive(Default, Serialize)]
pub(super) struct Cpu {
    pub(super) budget: f64,
    pub(super) bound_by: CpuBound,
    /// How many the service may run on.
    pub(super) cores: usize,
    pub(super) used: f64,
    /// What other processes used of those cores, where that is known.
    pub(super) others: Option<f64>,
    /// How many of its threads were waiting for a CPU, on average.
    pub(super) waiting: f64,
    /// The share of the quota's periods that ended in throttling. `None` without a quota.
    pub(super) throttled: Option<f64>,
}

/// What would give the service a larger CPU budget.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum CpuBound {
    #[default]
    Limit,
    Request,
    Machine,
}

/// In bytes.
#[derive(Default, Serialize)]
pub(super) struct Memory {
    pub(super) resident: Option<u64>,
    pub(super) limit: usize,
    /// What is held on peers' behalf, and the budget in force for that.
    pub(super) used: usize,
    pub(super) budget: usize,
    /// A count: the messages and requests that wait for memory now.
    pub(super) waiting: usize,
    pub(super) waits_per_second: f64,
    pub(super) cancelled_per_second: f64,
}

#[derive(Default, Serialize)]
pub(super) struct Accept {
    pub(super) per_second: f64,
    pub(super) open: u64,
    pub(super) limit: u64,
    pub(super) paused: bool,
}

#[derive(Default, Serialize)]
pub(super) struct ReactorRow {
    pub(super) name: String,
    /// The CPU that it is pinned to.
    pub(super) cpu: Option<usize>,
    pub(super) busy: f64,
    /// The share of the time in which it wanted a CPU. The rest of `busy` is blocking calls.
    pub(super) computing: f64,
    pub(super) stuck: bool,
    pub(super) connections: u64,
    pub(super) requests_per_second: f64,
    pub(super) loop_delay_ms: Option<f64>,
    pub(super) stalls: u64,
}

#[derive(Default, Serialize)]
pub(super) struct ThreadRow {
    pub(super) name: String,
    pub(super) busy: f64,
    pub(super) stuck: bool,
    pub(super) stalls: u64,
}

#[derive(Serialize)]
pub(super) struct ConsumerRow {
    pub(super) name: String,
    pub(super) subscribed: bool,
    pub(super) in_flight: u64,
    pub(super) messages_per_second: f64,
}

#[derive(Default, Serialize)]
pub(super) struct PoolRow {
    pub(super) name: String,
    pub(super) threads: u64,
    pub(super) running: u64,
    pub(super) queued: u64,
    /// The same two, over the window and not at its end.
    pub(super) mean_running: f64,
    pub(super) mean_queued: f64,
    pub(super) capacity: u64,
    pub(super) jobs_per_second: f64,
    pub(super) refused_per_second: f64,
    pub(super) wait_ms: Option<f64>,
    pub(super) run_ms: Option<f64>,
    /// The share of its threads' time in which they wanted a CPU, and were not asleep.
    pub(super) computing: f64,
}

/// A route, or an upstream.
#[derive(Default, Serialize)]
pub(super) struct LatencyRow {
    pub(super) name: String,
    pub(super) per_second: f64,
    pub(super) mean_ms: Option<f64>,
    /// Since the service started, as is the next.
    pub(super) total: u64,
    pub(super) total_mean_ms: f64,
}

/// The stalls that one fault has caused.
#[derive(Default, Serialize)]
pub(super) struct StallRow {
    pub(super) id: u64,
    pub(super) count: u64,
    pub(super) longest_ms: u64,
    /// One that goes on, or else the latest.
    #[serde(flatten)]
    pub(super) current: Occurrence,
    pub(super) earlier: Vec<Occurrence>,
    pub(super) route: Option<String>,
    pub(super) cause: &'static str,
    pub(super) advice: &'static str,
    pub(super) culprit: Option<String>,
    pub(super) stack: Vec<String>,
    /// The positions in `stack` of the service's own code.
    pub(super) own_frames: Vec<usize>,
    pub(super) stack_error: Option<String>,
}

#[derive(Default, Serialize)]
pub(super) struct Occurrence {
    pub(super) at: String,
    pub(super) ongoing: bool,
    /// Since it ended.
    pub(super) seconds_ago: u64,
    pub(super) thread: String,
    pub(super) request_id: Option<String>,
    pub(super) duration_ms: u64,
}

#[derive(Serialize)]
pub(super) struct ListenerRow {
    pub(super) name: String,
    pub(super) open: u64,
    pub(super) accepts_per_second: f64,
}
