//! The figures on the threads page, from the change in the service's metrics over one window.
//!
//! The fields' names are those of `/debug/threads.json`.

use std::time::Duration;

use bosun_config::Model;
use bosun_engine::memory::Shortage;
use bosun_engine::plan::{Plan, Workers};
use bosun_engine::stats::{Refusal, Shed};
use bosun_telemetry::Observed;
use opentelemetry::KeyValue;
use serde::Serialize;

use super::databases::{self, DatabaseRow, StatementRow};
use super::stalls::{self, StallRow};
use super::window::{Figure, Window, label};

/// How often in the window the pools' running and queued jobs are counted.
pub(super) const LOOK_EVERY: Duration = Duration::from_millis(50);
const SLOWEST_SHOWN: usize = 8;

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
    /// The watched threads other than reactors.
    pub(super) threads: Vec<ThreadRow>,
    pub(super) consumers: Vec<ConsumerRow>,
    pub(super) pools: Vec<PoolRow>,
    pub(super) databases: Vec<DatabaseRow>,
    /// The dearest comes first.
    pub(super) statements: Vec<StatementRow>,
    /// The slowest route comes first, and so does the slowest upstream.
    pub(super) routes: Vec<LatencyRow>,
    pub(super) upstreams: Vec<LatencyRow>,
    /// The fault with the latest stall comes first.
    pub(super) stalls: Vec<StallRow>,
    /// Tasks move between threads already, so work stealing is no remedy.
    #[serde(skip)]
    pub(super) steals: bool,
    /// The model would refuse `BOSUN_WORKER_THREADS`, so more reactors are no remedy.
    #[serde(skip)]
    pub(super) has_one_reactor_by_model: bool,
}

impl Measurements {
    /// `looks` has an entry for each pool of the plan.
    pub(super) fn new(
        window: &Window,
        service: &Observed,
        bound_by: CpuBound,
        looks: &[PoolLooks],
    ) -> Self {
        let plan = &service.plan;
        let over_the_cap = [KeyValue::new("reason", Shed::MaxRequests.as_str())];
        let served = ["http.server.request.duration", "rpc.server.call.duration"];
        let called = ["http.client.request.duration", "rpc.client.call.duration"];
        let pools = plan.pools.iter().zip(looks);
        Self {
            cpu: cpu(window, service, bound_by),
            memory: memory(window, plan),
            accept: accept(window),
            listeners: window.rows("bosun.listener.connections", listener),
            requests_refused_per_second: window.sum("bosun.requests.refused", &over_the_cap).rate(),
            refused_for_memory_per_second: shortages(window, Shortage::Refused),
            reactors: Vec::from_iter(
                (0..service.stats.workers.len()).map(|n| reactor(window, plan, n)),
            ),
            threads: window.rows("bosun.thread.busy", thread),
            consumers: window.rows("bosun.consumer.subscribed", consumer),
            pools: Vec::from_iter(pools.map(|(one, seen)| pool(window, &one.name, seen))),
            databases: databases::pools(window),
            statements: databases::dearest_statements(window),
            routes: slowest(window, &served, route_name),
            upstreams: slowest(window, &called, upstream_name),
            stalls: Vec::from_iter(service.stats.stalls.groups().iter().map(stalls::row)),
            steals: !matches!(plan.workers, Workers::Reactors { .. }),
            has_one_reactor_by_model: matches!(plan.model, Model::Single | Model::Pooled),
        }
    }
}

/// Amounts are in CPUs.
#[derive(Default, Serialize)]
pub(super) struct Cpu {
    pub(super) budget: f64,
    pub(super) bound_by: CpuBound,
    /// How many CPUs the service may run on.
    pub(super) cores: usize,
    pub(super) used: f64,
    /// What other processes used of those CPUs, where that is known.
    pub(super) others: Option<f64>,
    /// How many of the service's threads were waiting for a CPU, on average.
    pub(super) waiting: f64,
    /// The share of the quota's periods that ended in throttling. `None` without a quota.
    pub(super) throttled: Option<f64>,
}

/// What has to grow for the service to get a larger CPU budget.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum CpuBound {
    #[default]
    Limit,
    Request,
    Machine,
}

fn cpu(window: &Window, service: &Observed, bound_by: CpuBound) -> Cpu {
    let (cores, used) = (
        service.host.cpus.len(),
        window.sum("process.cpu.time", &[]).rate(),
    );
    let [_, waiting] = window.running_and_waiting(|_| true);
    let periods = window.sum("bosun.cpu.periods", &[]).rate().max(1.0);
    let throttled = window.sum("bosun.cpu.throttled_periods", &[]).rate();
    Cpu {
        budget: service.plan.budget,
        bound_by,
        cores,
        used,
        others: (window.idle_cpus()).map(|idle| (cores as f64 - idle - used).max(0.0)),
        waiting,
        throttled: (service.host.quota.is_some()).then_some(throttled / periods),
    }
}

/// Amounts are in bytes.
#[derive(Default, Serialize)]
pub(super) struct Memory {
    pub(super) resident: Option<u64>,
    pub(super) limit: usize,
    /// The memory that is held for peers' data, and the budget for that data.
    pub(super) used: u64,
    pub(super) budget: u64,
    /// How many messages and requests are waiting for memory now.
    pub(super) waiting: u64,
    pub(super) waits_per_second: f64,
    pub(super) cancelled_per_second: f64,
}

fn memory(window: &Window, plan: &Plan) -> Memory {
    // Only Linux has this metric.
    let resident = window.sum_by(&["process.memory.usage"], |_| Some(()));
    Memory {
        resident: resident.get(&()).map(|bytes| bytes.whole()),
        limit: plan.memory_limit,
        used: window.sum("bosun.memory.used", &[]).whole(),
        budget: window.sum("bosun.memory.budget", &[]).whole(),
        waiting: window.sum("bosun.memory.waiting", &[]).whole(),
        waits_per_second: shortages(window, Shortage::Waited),
        cancelled_per_second: shortages(window, Shortage::Cancelled),
    }
}

fn shortages(window: &Window, effect: Shortage) -> f64 {
    let effect = [KeyValue::new("effect", effect.as_str())];
    window.sum("bosun.memory.shortages", &effect).rate()
}

#[derive(Default, Serialize)]
pub(super) struct Accept {
    pub(super) per_second: f64,
    pub(super) open: u64,
    pub(super) limit: u64,
    pub(super) paused: bool,
}

fn accept(window: &Window) -> Accept {
    Accept {
        per_second: window.sum("bosun.connections.accepted", &[]).rate(),
        open: window.sum("bosun.reactor.connections", &[]).whole(),
        limit: window.sum("bosun.connections.limit", &[]).whole(),
        paused: window.sum("bosun.accept.pauses", &[]).rate() > 0.0,
    }
}

#[derive(Serialize)]
pub(super) struct ListenerRow {
    name: String,
    open: u64,
    accepts_per_second: f64,
}

fn listener(window: &Window, own: &[KeyValue]) -> ListenerRow {
    ListenerRow {
        name: label(own, "listener").unwrap_or_default(),
        open: window.sum("bosun.listener.connections", own).whole(),
        accepts_per_second: window.sum("bosun.listener.accepted", own).rate(),
    }
}

#[derive(Default, Serialize)]
pub(super) struct ReactorRow {
    pub(super) name: String,
    /// The CPU that the reactor is pinned to.
    pub(super) cpu: Option<usize>,
    pub(super) busy: f64,
    /// The share of the time in which the reactor wanted a CPU. Blocking calls took the rest of
    /// `busy`.
    pub(super) computing: f64,
    pub(super) stuck: bool,
    pub(super) connections: u64,
    pub(super) requests_per_second: f64,
    pub(super) loop_delay_ms: Option<f64>,
    /// Counted from the service's start.
    pub(super) stalls: u64,
}

fn reactor(window: &Window, plan: &Plan, index: usize) -> ReactorRow {
    let name = format!("worker-{index}");
    let own = &[KeyValue::new("reactor", name.clone())];
    let [running, waiting] = window.running_and_waiting(|thread| thread == name);
    ReactorRow {
        cpu: match &plan.workers {
            Workers::Reactors { cpus } => cpus[index],
            Workers::PerConnection { .. } | Workers::Stealing { .. } => None,
        },
        busy: window.sum("bosun.reactor.utilization", own).value(),
        computing: (running + waiting).min(1.0),
        stuck: window.sum("bosun.reactor.stalled", own).whole() > 0,
        connections: window.sum("bosun.reactor.connections", own).whole(),
        requests_per_second: window.sum("bosun.reactor.requests", own).rate(),
        loop_delay_ms: window.sum("bosun.reactor.loop_delay", own).mean_ms(),
        stalls: window.sum("bosun.reactor.stalls", own).whole(),
        name,
    }
}

#[derive(Default, Serialize)]
pub(super) struct ThreadRow {
    pub(super) name: String,
    pub(super) busy: f64,
    pub(super) stuck: bool,
    /// Counted from the service's start.
    pub(super) stalls: u64,
}

fn thread(window: &Window, own: &[KeyValue]) -> ThreadRow {
    ThreadRow {
        name: label(own, "thread").unwrap_or_default(),
        busy: window.sum("bosun.thread.busy", own).rate().min(1.0),
        stuck: window.sum("bosun.thread.stalled", own).whole() > 0,
        stalls: window.sum("bosun.thread.stalls", own).whole(),
    }
}

#[derive(Serialize)]
pub(super) struct ConsumerRow {
    name: String,
    subscribed: bool,
    in_flight: u64,
    messages_per_second: f64,
}

fn consumer(window: &Window, own: &[KeyValue]) -> ConsumerRow {
    let names = [
        "messaging.destination.name",
        "messaging.consumer.group.name",
    ];
    ConsumerRow {
        name: Vec::from_iter(names.iter().filter_map(|key| label(own, key))).join("/"),
        subscribed: window.sum("bosun.consumer.subscribed", own).whole() > 0,
        in_flight: window.sum("bosun.consumer.in_flight", own).whole(),
        messages_per_second: window.sum("messaging.client.consumed.messages", own).rate(),
    }
}

#[derive(Default, Serialize)]
pub(super) struct PoolRow {
    pub(super) name: String,
    pub(super) threads: u64,
    /// The jobs at the end of the window.
    pub(super) running: u64,
    pub(super) queued: u64,
    /// The jobs on average over the window.
    pub(super) mean_running: f64,
    pub(super) mean_queued: f64,
    pub(super) capacity: u64,
    pub(super) jobs_per_second: f64,
    /// The refusals that the pool's load caused, and not a caller or a shutdown.
    pub(super) refused_per_second: f64,
    pub(super) wait_ms: Option<f64>,
    pub(super) run_ms: Option<f64>,
    /// The share of the time in which the pool's threads wanted a CPU, and were not asleep.
    pub(super) computing: f64,
}

/// The mean of a pool's job counts, taken every [`LOOK_EVERY`].
#[derive(Clone, Default)]
pub(super) struct PoolLooks {
    pub(super) running: f64,
    pub(super) queued: f64,
}

fn pool(window: &Window, name: &str, seen: &PoolLooks) -> PoolRow {
    let own = &[KeyValue::new("pool", name.to_owned())];
    let wait = window.sum("bosun.pool.wait.duration", own);
    let run = window.sum("bosun.pool.run.duration", own);
    let threads = window.sum("bosun.pool.threads", own).whole();
    let refused = [Refusal::QueueFull, Refusal::Overloaded, Refusal::Expired].map(|reason| {
        let filter = [own[0].clone(), KeyValue::new("reason", reason.as_str())];
        window.sum("bosun.pool.refusals", &filter).rate()
    });
    // The kernel keeps 15 bytes of a thread's name.
    let prefix: String = format!("{name}-").chars().take(15).collect();
    let [running, waiting] = window.running_and_waiting(|thread| {
        let number = thread.strip_prefix(&prefix);
        number.is_some_and(|number| number.bytes().all(|b| b.is_ascii_digit()))
    });
    // By Little's law, the durations of short jobs give an exact mean count. A long job may have no
    // duration yet, or may have begun before the window, but the looks cannot miss it.
    let mean = |durations: Figure, seen: f64| match durations.mean_ms() {
        Some(ms) if ms < LOOK_EVERY.as_millis() as f64 => durations.rate().max(seen.floor()),
        _ => seen,
    };
    PoolRow {
        name: name.to_owned(),
        threads,
        running: window.sum("bosun.pool.running", own).whole(),
        queued: window.sum("bosun.pool.queue.depth", own).whole(),
        mean_running: mean(run, seen.running),
        mean_queued: mean(wait, seen.queued),
        capacity: window.sum("bosun.pool.queue.capacity", own).whole(),
        jobs_per_second: run.frequency(),
        refused_per_second: refused.iter().sum(),
        wait_ms: wait.mean_ms(),
        run_ms: run.mean_ms(),
        computing: ((running + waiting) / threads.max(1) as f64).min(1.0),
    }
}

/// A route, or an upstream.
#[derive(Serialize)]
pub(super) struct LatencyRow {
    name: String,
    per_second: f64,
    mean_ms: Option<f64>,
    /// The count and the mean from the service's start.
    total: u64,
    total_mean_ms: f64,
}

/// Ranks each row by the worse of its two means, so that neither a rare route nor a route that has
/// just turned slow is missed.
fn slowest(
    window: &Window,
    metrics: &[&str],
    name_of: fn(&[KeyValue]) -> Option<String>,
) -> Vec<LatencyRow> {
    let row = |(name, durations): (String, Figure)| {
        let (total, total_mean_ms) = durations.count_and_mean_ms();
        LatencyRow {
            name,
            per_second: durations.frequency(),
            mean_ms: durations.mean_ms(),
            total,
            total_mean_ms,
        }
    };
    let worse = |row: &LatencyRow| row.total_mean_ms.max(row.mean_ms.unwrap_or_default());
    let mut rows = Vec::from_iter(window.sum_by(metrics, name_of).into_iter().map(row));
    rows.sort_by(|a, b| worse(b).total_cmp(&worse(a)));
    rows.truncate(SLOWEST_SHOWN);
    rows
}

/// `GET /orders/{id}`, or `/shop.v1.Orders/Get`. A request that matched no route has no name.
fn route_name(labels: &[KeyValue]) -> Option<String> {
    if let Some(method) = label(labels, "rpc.method") {
        return (method != "_OTHER").then(|| format!("/{method}"));
    }
    let method = label(labels, "http.request.method")?;
    Some(format!("{method} {}", label(labels, "http.route")?))
}

fn upstream_name(labels: &[KeyValue]) -> Option<String> {
    let host = label(labels, "server.address")?;
    Some(format!("{host}:{}", label(labels, "server.port")?))
}
