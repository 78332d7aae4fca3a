//! The service's running totals at one moment. Two of them, a second apart, make a report.

use std::collections::{BTreeMap, HashMap};
use std::ops::AddAssign;
use std::time::{Duration, Instant};

use bosun_engine::memory::Shortage;
use bosun_engine::os::clock;
use bosun_engine::os::thread::{self, CpuDemand, Tid};
use bosun_engine::plan::Throttling;
use bosun_engine::stats::{Histogram, Outcome, PoolStats, Refusal, Shed};
use bosun_telemetry::Observed;

pub(super) struct Snapshot {
    pub(super) at: Instant,
    pub(super) cpu: Duration,
    /// Of the CPUs that the service may run on.
    pub(super) idle: Option<Duration>,
    pub(super) throttling: Option<Throttling>,
    /// With each one's name.
    pub(super) threads: HashMap<Tid, (String, CpuDemand)>,
    /// By listener.
    pub(super) accepted: Vec<u64>,
    /// By consumer.
    pub(super) consumed: Vec<u64>,
    pub(super) pauses: u64,
    pub(super) requests_refused: u64,
    /// Indexed by [`Shortage`].
    pub(super) shortages: [u64; Shortage::ALL.len()],
    pub(super) reactors: Vec<ReactorTotals>,
    pub(super) pools: Vec<PoolTotals>,
    pub(super) routes: ByName,
    pub(super) upstreams: ByName,
}

pub(super) type ByName = BTreeMap<String, Durations>;

/// How many things were timed, and their total.
#[derive(Clone, Copy, Default)]
pub(super) struct Durations {
    pub(super) count: u64,
    pub(super) sum: Duration,
}

impl Durations {
    fn of(histogram: &Histogram) -> Self {
        let (count, sum) = (histogram.count(), histogram.sum);
        Self { count, sum }
    }

    pub(super) fn since(self, then: Self) -> Self {
        Self {
            count: self.count.saturating_sub(then.count),
            sum: self.sum.saturating_sub(then.sum),
        }
    }

    pub(super) fn mean_ms(self) -> Option<f64> {
        (self.count > 0).then(|| self.sum.as_secs_f64() * 1e3 / self.count as f64)
    }
}

impl AddAssign for Durations {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.sum += other.sum;
    }
}

pub(super) struct ReactorTotals {
    pub(super) requests: u64,
    pub(super) loop_delay: Durations,
}

pub(super) struct PoolTotals {
    pub(super) wait: Durations,
    pub(super) run: Durations,
    /// Those that are the pool's doing, and not a caller's.
    pub(super) refused: u64,
}

impl Snapshot {
    /// Call it on a thread of the service.
    pub(super) fn take(service: &Observed) -> Self {
        let stats = &service.stats;
        let thread = |tid| Some((tid, (thread::name(tid)?, thread::cpu_demand(tid)?)));
        let threads = thread::all().unwrap_or_default().into_iter();
        let mut routes = ByName::new();
        let reactors = stats.workers.iter().map(|worker| {
            let mut requests = 0;
            for (route, outcome, histogram) in worker.requests.lock().iter() {
                requests += histogram.count();
                let name = match (route, outcome) {
                    (None, _) => continue,
                    (Some(route), Outcome::Http(method, _)) => {
                        format!("{} {route}", method.as_str())
                    }
                    (Some(method), Outcome::Grpc(_)) => method.to_owned(),
                };
                *routes.entry(name).or_default() += Durations::of(histogram);
            }
            let loop_delay = Durations::of(&worker.loop_delay.lock());
            ReactorTotals {
                requests,
                loop_delay,
            }
        });
        Self {
            at: clock::instant(),
            cpu: clock::process_cpu(),
            idle: thread::idle_time(&service.host.cpus),
            throttling: service.host.throttling(),
            threads: threads.filter_map(thread).collect(),
            accepted: stats.listeners.iter().map(|l| l.accepted.get()).collect(),
            consumed: Vec::from_iter(stats.consumers.lock().iter().map(|c| c.consumed.get())),
            pauses: stats.accept.pauses.get(),
            requests_refused: stats.requests_refused(Shed::MaxRequests).get(),
            shortages: Shortage::ALL.map(|effect| service.budget.shortages(effect)),
            pools: stats.pools.iter().map(|one| pool(one)).collect(),
            reactors: reactors.collect(),
            routes,
            upstreams: upstreams(),
        }
    }
}

fn pool(stats: &PoolStats) -> PoolTotals {
    let [wait, run] = [&stats.wait, &stats.run].map(|all| Durations::of(&all.lock()));
    let reasons = [Refusal::QueueFull, Refusal::Overloaded, Refusal::Expired];
    PoolTotals {
        wait,
        run,
        refused: reasons.iter().map(|&why| stats.refused(why).get()).sum(),
    }
}

#[cfg(feature = "client")]
fn upstreams() -> ByName {
    let (calls, mut all) = (bosun_client::Caller::current().metrics(), ByName::new());
    for (labels, histogram) in calls.grpc.iter().chain(&calls.http) {
        let [host, port] = ["server.address", "server.port"].map(|key| {
            let label = labels.iter().find(|label| label.key.as_str() == key);
            label.map(|label| label.value.as_str()).unwrap_or_default()
        });
        *all.entry(format!("{host}:{port}")).or_default() += Durations::of(histogram);
    }
    all
}

#[cfg(not(feature = "client"))]
fn upstreams() -> ByName {
    ByName::new()
}
