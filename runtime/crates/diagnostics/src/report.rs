//! What `/debug/threads` shows: the plan, and what each part of it did in the last second.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bosun_config::{Model, Settings};
use bosun_engine::memory::Shortage;
use bosun_engine::os::clock::{self, Moment};
use bosun_engine::os::process;
use bosun_engine::os::stack::Frame;
use bosun_engine::os::thread::CpuDemand;
use bosun_engine::plan::{Plan, Workers};
use bosun_engine::stats::{Stall, StallGroup};
use bosun_telemetry::Observed;
use serde::Serialize;

use super::measurements::{
    Accept, ConsumerRow, Cpu, CpuBound, LatencyRow, ListenerRow, Measurements, Memory, Occurrence,
    PoolRow, ReactorRow, StallRow, ThreadRow,
};
use super::snapshot::{ByName, Durations, Snapshot};
use super::verdict::{self, Verdict};

const WINDOW: Duration = Duration::from_secs(1);
/// How often in the window the pools are looked at.
const LOOKS: u32 = 20;
const SLOWEST_SHOWN: usize = 8;

/// A service, and what else its reports need.
pub(super) struct Observer {
    service: Arc<Observed>,
    bound_by: CpuBound,
    started: SystemTime,
}

#[derive(Serialize)]
pub(super) struct Report {
    service: &'static str,
    /// Tells one process from the next.
    started: String,
    /// Why `/readyz` fails, if it does.
    unready: Option<String>,
    /// What is left of a profile that is being taken.
    profile_seconds_left: Option<u64>,
    bottleneck: Verdict,
    #[serde(flatten)]
    load: Measurements,
    plan: Plan,
}

impl Observer {
    pub(super) fn new(service: Arc<Observed>, settings: &Settings) -> Self {
        let is_below_cores = service.plan.budget < service.host.cpus.len() as f64;
        let bound_by = if service.host.quota.is_some() || settings.cpu_limit.is_some() {
            CpuBound::Limit
        } else if is_below_cores {
            CpuBound::Request
        } else {
            CpuBound::Machine
        };
        Self {
            service,
            bound_by,
            started: clock::system_time(),
        }
    }

    /// Watches the service for a second, so that nothing need be kept while nobody looks.
    pub(super) async fn report(&self) -> Report {
        let (service, then) = (&*self.service, Snapshot::take(&self.service));
        let mut looks = vec![[0.0; 2]; service.stats.pools.len()];
        for look in 1..=LOOKS {
            tokio::time::sleep_until((then.at + WINDOW / LOOKS * look).into()).await;
            for ([running, queued], pool) in looks.iter_mut().zip(&service.stats.pools) {
                *running += pool.running.get() as f64 / f64::from(LOOKS);
                *queued += pool.queued.get() as f64 / f64::from(LOOKS);
            }
        }
        let interval = Interval {
            service,
            then,
            now: Snapshot::take(service),
            looks,
        };
        let load = interval.load(self.bound_by);
        Report {
            service: service.name,
            started: humantime::format_rfc3339_millis(self.started).to_string(),
            unready: service.lifecycle.readiness().err(),
            profile_seconds_left: super::profile::seconds_left(),
            bottleneck: verdict::of(&load),
            load,
            plan: service.plan.clone(),
        }
    }
}

struct Interval<'a> {
    service: &'a Observed,
    then: Snapshot,
    now: Snapshot,
    /// For each pool, the jobs that were seen running and queued, on average.
    looks: Vec<[f64; 2]>,
}

impl Interval<'_> {
    fn load(&self, bound_by: CpuBound) -> Measurements {
        let (service, then, now) = (self.service, &self.then, &self.now);
        let reactors = Vec::from_iter((0..now.reactors.len()).map(|index| self.reactor(index)));
        let memory = service.budget.usage();
        let [waits, refusals, cancellations] = Shortage::ALL.map(|effect| {
            self.rate(
                then.shortages[effect as usize],
                now.shortages[effect as usize],
            )
        });
        Measurements {
            steals: !matches!(service.plan.workers, Workers::Reactors { .. }),
            has_one_reactor_by_model: matches!(service.plan.model, Model::Single | Model::Pooled),
            cpu: self.cpu(bound_by),
            memory: Memory {
                resident: process::resident_memory(),
                limit: service.plan.memory_limit,
                used: memory.used(),
                budget: memory.capacity,
                waiting: service.budget.waiting(),
                waits_per_second: waits,
                cancelled_per_second: cancellations,
            },
            accept: Accept {
                per_second: self.rate(then.accepted.iter().sum(), now.accepted.iter().sum()),
                open: reactors.iter().map(|reactor| reactor.connections).sum(),
                limit: service.plan.max_connections as u64,
                paused: now.pauses > then.pauses,
            },
            requests_refused_per_second: self.rate(then.requests_refused, now.requests_refused),
            refused_for_memory_per_second: refusals,
            listeners: (0..now.accepted.len())
                .map(|index| self.listener(index))
                .collect(),
            reactors,
            threads: self.threads(),
            consumers: self.consumers(),
            pools: (0..now.pools.len()).map(|index| self.pool(index)).collect(),
            routes: self.slowest(&then.routes, &now.routes),
            upstreams: self.slowest(&then.upstreams, &now.upstreams),
            stalls: service.stats.stalls.groups().iter().map(stall).collect(),
        }
    }

    fn cpu(&self, bound_by: CpuBound) -> Cpu {
        let (then, now) = (&self.then, &self.now);
        let cores = self.service.host.cpus.len();
        let used = self.share(now.cpu.saturating_sub(then.cpu));
        let idle = (then.idle.zip(now.idle)).map(|(then, now)| now.saturating_sub(then));
        Cpu {
            budget: self.service.plan.budget,
            bound_by,
            cores,
            used,
            others: idle.map(|idle| (cores as f64 - self.share(idle) - used).max(0.0)),
            waiting: self.share(self.demand(|_| true).waiting),
            throttled: then.throttling.zip(now.throttling).map(|(then, now)| {
                let throttled = now.throttled_periods.saturating_sub(then.throttled_periods);
                throttled as f64 / now.periods.saturating_sub(then.periods).max(1) as f64
            }),
        }
    }

    /// What the threads with such names asked of the CPUs.
    fn demand(&self, is_wanted: impl Fn(&str) -> bool) -> CpuDemand {
        let mut sum = CpuDemand::default();
        for (tid, (_, now)) in self.now.threads.iter().filter(|(_, one)| is_wanted(&one.0)) {
            let then = self
                .then
                .threads
                .get(tid)
                .map(|one| one.1)
                .unwrap_or_default();
            sum.running += now.running.saturating_sub(then.running);
            sum.waiting += now.waiting.saturating_sub(then.waiting);
        }
        sum
    }

    /// How many of those threads wanted a CPU, on average.
    fn runnable(&self, is_wanted: impl Fn(&str) -> bool) -> f64 {
        let demand = self.demand(is_wanted);
        self.share(demand.running + demand.waiting)
    }

    /// Ranks each by the worse of its two means, so that neither a rare one nor one that has just
    /// turned slow is missed.
    fn slowest(&self, then: &ByName, now: &ByName) -> Vec<LatencyRow> {
        let row = |(name, total): (&String, &Durations)| {
            let recent = total.since(then.get(name).copied().unwrap_or_default());
            LatencyRow {
                name: name.clone(),
                per_second: self.rate(0, recent.count),
                mean_ms: recent.mean_ms(),
                total: total.count,
                total_mean_ms: total.mean_ms().unwrap_or_default(),
            }
        };
        let worse = |row: &LatencyRow| row.total_mean_ms.max(row.mean_ms.unwrap_or_default());
        let mut rows = Vec::from_iter(now.iter().map(row));
        rows.sort_by(|a, b| worse(b).total_cmp(&worse(a)));
        rows.truncate(SLOWEST_SHOWN);
        rows
    }

    fn listener(&self, index: usize) -> ListenerRow {
        let stats = &self.service.stats.listeners[index];
        ListenerRow {
            name: stats.name.clone(),
            open: stats.open.get(),
            accepts_per_second: self.rate(self.then.accepted[index], self.now.accepted[index]),
        }
    }

    fn reactor(&self, index: usize) -> ReactorRow {
        let (then, now) = (&self.then.reactors[index], &self.now.reactors[index]);
        let stats = &self.service.stats.workers[index];
        let name = format!("worker-{index}");
        ReactorRow {
            cpu: match &self.service.plan.workers {
                Workers::Reactors { cpus } => cpus[index],
                Workers::PerConnection { .. } | Workers::Stealing { .. } => None,
            },
            busy: stats.busy_permille.get() as f64 / 1e3,
            computing: self.runnable(|thread| thread == name).min(1.0),
            stuck: self.service.stats.stalled.lock().contains(&name),
            connections: stats.connections.get(),
            requests_per_second: self.rate(then.requests, now.requests),
            loop_delay_ms: now.loop_delay.since(then.loop_delay).mean_ms(),
            stalls: stats.stalls.get(),
            name,
        }
    }

    fn threads(&self) -> Vec<ThreadRow> {
        let stats = &self.service.stats;
        let rows = stats.threads().into_iter().map(|thread| ThreadRow {
            name: thread.name.clone(),
            busy: thread.busy_permille.get() as f64 / 1e3,
            stuck: stats.stalled.lock().contains(&thread.name),
            stalls: thread.stalls.get(),
        });
        rows.collect()
    }

    /// Those that the set-up had added when the window began.
    fn consumers(&self) -> Vec<ConsumerRow> {
        let all = self.service.stats.consumers.lock();
        let counts = self.then.consumed.iter().zip(&self.now.consumed);
        let rows = all
            .iter()
            .zip(counts)
            .map(|(one, (then, now))| ConsumerRow {
                name: one.names.to_string(),
                subscribed: one.subscribed.get() > 0,
                in_flight: one.in_flight.get(),
                messages_per_second: self.rate(*then, *now),
            });
        rows.collect()
    }

    fn pool(&self, index: usize) -> PoolRow {
        let (then, now) = (&self.then.pools[index], &self.now.pools[index]);
        let stats = &self.service.stats.pools[index];
        let (wait, run) = (now.wait.since(then.wait), now.run.since(then.run));
        let (threads, [running, queued]) = (stats.threads.get(), self.looks[index]);
        // The kernel keeps 15 bytes of a thread's name.
        let prefix: String = format!("{}-", stats.name).chars().take(15).collect();
        let is_own = |name: &str| {
            let number = name.strip_prefix(&prefix);
            number.is_some_and(|number| number.bytes().all(|b| b.is_ascii_digit()))
        };
        // By Little's law, the times of short jobs give exact means. Long ones are not yet timed,
        // or began before the window, but the looks cannot miss them.
        let mean = |times: Durations, seen: f64| match times.mean_ms() {
            Some(ms) if ms < (WINDOW / LOOKS).as_millis() as f64 => {
                self.share(times.sum).max(seen.floor())
            }
            _ => seen,
        };
        PoolRow {
            name: stats.name.clone(),
            threads,
            running: stats.running.get(),
            queued: stats.queued.get(),
            mean_running: mean(run, running),
            mean_queued: mean(wait, queued),
            capacity: stats.capacity.get(),
            jobs_per_second: self.rate(0, run.count),
            refused_per_second: self.rate(then.refused, now.refused),
            wait_ms: wait.mean_ms(),
            run_ms: run.mean_ms(),
            computing: (self.runnable(is_own) / threads.max(1) as f64).min(1.0),
        }
    }

    fn rate(&self, then: u64, now: u64) -> f64 {
        now.saturating_sub(then) as f64 / (self.now.at - self.then.at).as_secs_f64()
    }

    fn share(&self, time: Duration) -> f64 {
        time.div_duration_f64(self.now.at - self.then.at)
    }
}

fn stall(group: &StallGroup) -> StallRow {
    let (diagnosis, frames) = (&group.diagnosis, group.diagnosis.frames());
    let mut earlier = Vec::from_iter(group.latest.iter().map(occurrence));
    let ongoing = earlier.iter().rposition(|one| one.ongoing);
    StallRow {
        id: group.id,
        count: group.count,
        longest_ms: group.longest().as_millis() as u64,
        current: earlier.remove(ongoing.unwrap_or(0)),
        earlier,
        route: diagnosis.route.clone(),
        cause: diagnosis.cause.as_str(),
        advice: diagnosis.advice,
        culprit: diagnosis.culprit().map(Frame::to_string),
        stack: frames.iter().map(Frame::to_string).collect(),
        own_frames: (0..frames.len())
            .filter(|at| frames[*at].is_own())
            .collect(),
        stack_error: diagnosis.stack.as_ref().err().cloned(),
    }
}

fn occurrence(stall: &Stall) -> Occurrence {
    let ended = stall.span.ended();
    Occurrence {
        at: humantime::format_rfc3339_nanos(stall.at).to_string(),
        ongoing: ended.is_none(),
        seconds_ago: ended.map_or(0, |ended| Moment::now().since(ended).as_secs()),
        thread: stall.thread.clone(),
        request_id: stall.request_id.clone(),
        duration_ms: stall.span.length().as_millis() as u64,
    }
}
