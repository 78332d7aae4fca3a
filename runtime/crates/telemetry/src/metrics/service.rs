//! The metrics of one service: its requests, threads, pools and plan.

use std::collections::HashMap;
use std::sync::Arc;

use bosun_context::trace::conventions;
use bosun_engine::lifecycle::Lifecycle;
use bosun_engine::memory::{Budget, Shortage};
use bosun_engine::plan::{Host, Plan, Workers};
use bosun_engine::stats::{
    Histogram, Limit, ListenerStats, Outcome, PoolStats, Refusal, Shed, Stats, WorkerStats,
};
use opentelemetry::KeyValue;

use super::background;
use super::reading::{About, MetricSource, Reading};
use crate::metrics;

/// What an observer can see of a running service.
pub struct Observed {
    pub name: &'static str,
    pub stats: Arc<Stats>,
    pub budget: Arc<Budget>,
    pub plan: Plan,
    pub host: Host,
    pub lifecycle: Lifecycle,
    pub tls: bool,
    /// The metrics of optional crates, such as those of outbound calls.
    pub sources: Vec<Arc<dyn MetricSource>>,
}

metrics! {
    HTTP "http.server.request.duration" "s" "Duration of HTTP requests."
    RPC "rpc.server.call.duration" "s" "Duration of gRPC calls."
    REFUSED "bosun.requests.refused" "" "Requests refused before they started."

    BUSY "bosun.reactor.busy" "s" "Time spent running tasks."
    UTILIZATION "bosun.reactor.utilization" "1" "The busy share of the last second."
    LOOP_DELAY "bosun.reactor.loop_delay" "s" "How long a ready task waits for its turn."
    CONNECTIONS "bosun.reactor.connections" "" "Open connections."
    STALLS "bosun.reactor.stalls" "" "Times blocked for longer than BOSUN_STALL_WARN."
    STALLED "bosun.reactor.stalled" "" "1 while such a stall lasts."
    REQUESTS "bosun.reactor.requests" "" "Requests and calls that a reactor has finished."

    THREADS "bosun.pool.threads" "" "Threads; 0 when jobs run inline."
    RUNNING "bosun.pool.running" "" "Jobs running."
    DEPTH "bosun.pool.queue.depth" "" "Jobs waiting."
    CAPACITY "bosun.pool.queue.capacity" "" "Jobs that may wait."
    WAIT "bosun.pool.wait.duration" "s" "How long jobs waited before they ran."
    RUN "bosun.pool.run.duration" "s" "How long jobs ran."
    REFUSALS "bosun.pool.refusals" "" "Jobs that never ran."
    PANICS "bosun.pool.panics" "" "Jobs that panicked."

    ACCEPTED "bosun.connections.accepted" "" "Connections accepted."
    DENIED "bosun.connections.denied" "" "Connections turned away by a CIDR list or the hook."
    EVICTED "bosun.connections.evicted" "" "Idle connections closed to make room."
    REBALANCED "bosun.connections.rebalanced" "" "Connections asked to move to another reactor."
    CLOSED "bosun.connections.closed" "" "Connections closed at a limit."
    LIMIT "bosun.connections.limit" "" "Connections that may be open."
    PAUSES "bosun.accept.pauses" "" "Times accepting paused, at the connection or file limit."
    HANDSHAKES "bosun.tls.handshakes" "" "TLS handshakes."

    LISTENER_OPEN "bosun.listener.connections" "" "A listener's open connections."
    LISTENER_ACCEPTED "bosun.listener.accepted" "" "Connections that a listener accepted."
    LISTENER_DENIED "bosun.listener.denied" "" "Connections that a listener turned away."
    LISTENER_CLOSED "bosun.listener.closed" "" "A listener's connections closed at a limit."
    LISTENER_FAILURES "bosun.listener.failures" "" "Connection handlers that failed or panicked."

    BUDGET "bosun.cpu.budget" "" "The CPUs that the plan was made for."
    PERIODS "bosun.cpu.periods" "" "Periods of the CPU quota in which the cgroup ran."
    THROTTLED_PERIODS "bosun.cpu.throttled_periods" "" "Periods in which it used up its quota."
    THROTTLED "bosun.cpu.throttled" "s" "Time held back by the CPU quota."

    MEMORY_BUDGET "bosun.memory.budget" "By" "The budget in force for peers' data."
    MEMORY_USED "bosun.memory.used" "By" "What is held or reserved on peers' behalf."
    MEMORY_WAITING "bosun.memory.waiting" "" "Messages and requests that are waiting for memory."
    MEMORY_SHORTAGES "bosun.memory.shortages" "" "Work that waited, was refused or was cancelled for want of memory."

    PLAN "bosun.plan.info" "" "The thread plan."
    READY "bosun.ready" "" "1 while /readyz succeeds."
    RESTARTS "bosun.thread.restarts" "" "Boss, reactor and pool loops started again."
    RELOAD_FAILED "bosun.reload.failed" "" "1 while a changed file is refused."
    TASK_FAILURES "bosun.task.failures" "" "Background tasks that failed or panicked."
}

impl MetricSource for Observed {
    fn read(&self, out: &mut Reading) {
        self.read_requests(out);
        for (index, worker) in self.stats.workers.iter().enumerate() {
            read_reactor(index, worker, &self.stats, out);
        }
        for pool in &self.stats.pools {
            read_pool(pool, out);
        }
        for listener in &self.stats.listeners {
            read_listener(listener, out);
        }
        self.read_accepts(out);
        self.read_plan(out);
        let memory = self.budget.usage();
        out.gauge(MEMORY_BUDGET, &[], memory.capacity as u64);
        out.gauge(MEMORY_USED, &[], memory.used() as u64);
        out.gauge(MEMORY_WAITING, &[], self.budget.waiting() as u64);
        for effect in Shortage::ALL {
            let label = [KeyValue::new("effect", effect.as_str())];
            out.counter(MEMORY_SHORTAGES, &label, self.budget.shortages(effect));
        }
        out.gauge(READY, &[], u64::from(self.lifecycle.readiness().is_ok()));
        out.counter(RESTARTS, &[], self.stats.restarts.get());
        out.counter(TASK_FAILURES, &[], self.stats.task_failures.get());
        for (file, is_refused) in [
            ("settings", &self.stats.settings_refused),
            ("certificate", &self.stats.certificate_refused),
        ] {
            out.gauge(
                RELOAD_FAILED,
                &[KeyValue::new("file", file)],
                is_refused.get(),
            );
        }
        background::read(&self.stats, out);
        self.sources.iter().for_each(|source| source.read(out));
    }
}

impl Observed {
    fn read_requests(&self, out: &mut Reading) {
        let mut totals = HashMap::<_, Histogram>::new();
        for worker in &self.stats.workers {
            // The reactor waits for a copy at most, not for the adding up.
            let requests = worker.requests.lock().clone();
            for (route, outcome, durations) in requests.iter() {
                let series = (route.map(str::to_owned), outcome.clone());
                totals.entry(series).or_default().merge(durations);
            }
        }
        for ((route, outcome), durations) in totals {
            let mut labels = Vec::new();
            conventions::label(&mut labels, route.as_deref(), &outcome);
            let error = conventions::error_type(&outcome);
            labels.extend(error.map(|kind| KeyValue::new("error.type", kind.to_owned())));
            if let Outcome::Grpc(_) = outcome {
                out.histogram(RPC, &labels, &durations);
            } else {
                let scheme = if self.tls { "https" } else { "http" };
                labels.push(KeyValue::new("url.scheme", scheme));
                out.histogram(HTTP, &labels, &durations);
            }
        }
        for reason in Shed::ALL {
            let labels = [KeyValue::new("reason", reason.as_str())];
            out.counter(REFUSED, &labels, self.stats.requests_refused(reason).get());
        }
    }

    fn read_accepts(&self, out: &mut Reading) {
        let accept = &self.stats.accept;
        out.counter(ACCEPTED, &[], self.stats.total(|one| &one.accepted));
        out.counter(DENIED, &[], self.stats.total(|one| &one.denied));
        out.counter(EVICTED, &[], accept.evicted.get());
        out.counter(REBALANCED, &[], accept.rebalanced.get());
        out.counter(PAUSES, &[], accept.pauses.get());
        for limit in Limit::ALL {
            let labels = [KeyValue::new("limit", limit.as_str())];
            out.counter(CLOSED, &labels, self.stats.total(|one| one.closed(limit)));
        }
        out.gauge(LIMIT, &[], self.plan.max_connections as u64);
        let outcome = |outcome: &'static str| [KeyValue::new("outcome", outcome)];
        out.counter(HANDSHAKES, &outcome("done"), accept.handshakes.get());
        let failed = accept.handshakes_failed.get();
        out.counter(HANDSHAKES, &outcome("failed"), failed);
    }

    fn read_plan(&self, out: &mut Reading) {
        let plan = &self.plan;
        let pinned = matches!(&plan.workers, Workers::Reactors { cpus } if !cpus.contains(&None));
        let labels = [
            KeyValue::new("model", plan.model.to_string()),
            KeyValue::new("io", plan.backend.to_string()),
            KeyValue::new("bosses", plan.bosses as i64),
            KeyValue::new("workers", plan.workers.threads() as i64),
            KeyValue::new("pinned", pinned),
        ];
        out.gauge(PLAN, &labels, 1_u64);
        out.gauge(BUDGET, &[], plan.budget);
        let quota = self.host.throttling().unwrap_or_default();
        out.counter(PERIODS, &[], quota.periods);
        out.counter(THROTTLED_PERIODS, &[], quota.throttled_periods);
        out.counter(THROTTLED, &[], quota.throttled.as_secs_f64());
    }
}

fn read_reactor(index: usize, worker: &WorkerStats, stats: &Stats, out: &mut Reading) {
    let name = format!("worker-{index}");
    let is_stalled = stats.stalled.lock().contains(&name);
    let labels = &[KeyValue::new("reactor", name)];
    let requests: u64 = (worker.requests.lock().iter())
        .map(|(.., durations)| durations.count())
        .sum();
    let loop_delay = worker.loop_delay.lock().clone();
    out.counter(BUSY, labels, worker.busy_nanos.get() as f64 / 1e9);
    out.gauge(UTILIZATION, labels, worker.busy_permille.get() as f64 / 1e3);
    out.fine_histogram(LOOP_DELAY, labels, &loop_delay);
    out.gauge(CONNECTIONS, labels, worker.connections.get());
    out.counter(STALLS, labels, worker.stalls.get());
    out.gauge(STALLED, labels, u64::from(is_stalled));
    out.counter(REQUESTS, labels, requests);
}

fn read_listener(listener: &ListenerStats, out: &mut Reading) {
    let name = KeyValue::new("listener", listener.name.clone());
    let labels = std::slice::from_ref(&name);
    out.gauge(LISTENER_OPEN, labels, listener.open.get());
    out.counter(LISTENER_ACCEPTED, labels, listener.accepted.get());
    out.counter(LISTENER_DENIED, labels, listener.denied.get());
    for limit in Limit::ALL {
        let labels = [name.clone(), KeyValue::new("limit", limit.as_str())];
        out.counter(LISTENER_CLOSED, &labels, listener.closed(limit).get());
    }
    for (reason, count) in [("error", &listener.errors), ("panic", &listener.panics)] {
        let labels = [name.clone(), KeyValue::new("reason", reason)];
        out.counter(LISTENER_FAILURES, &labels, count.get());
    }
}

/// A command's threads are only its pools.
pub(super) struct CommandPools(pub(super) Arc<Stats>);

impl MetricSource for CommandPools {
    fn read(&self, out: &mut Reading) {
        self.0.pools.iter().for_each(|pool| read_pool(pool, out));
    }
}

fn read_pool(pool: &PoolStats, out: &mut Reading) {
    let name = KeyValue::new("pool", pool.name.clone());
    let labels = std::slice::from_ref(&name);
    let [wait, run] = [&pool.wait, &pool.run].map(|durations| durations.lock().clone());
    out.gauge(THREADS, labels, pool.threads.get());
    out.gauge(RUNNING, labels, pool.running.get());
    out.gauge(DEPTH, labels, pool.queued.get());
    out.gauge(CAPACITY, labels, pool.capacity.get());
    out.fine_histogram(WAIT, labels, &wait);
    out.fine_histogram(RUN, labels, &run);
    out.counter(PANICS, labels, pool.panics.get());
    for reason in Refusal::ALL {
        let labels = [name.clone(), KeyValue::new("reason", reason.as_str())];
        out.counter(REFUSALS, &labels, pool.refused(reason).get());
    }
}
