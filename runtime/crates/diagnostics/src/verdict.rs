//! Names the bottleneck, and the setting to change.
//!
//! The first check that finds a problem gives the verdict, so causes are checked before their
//! effects. A blocked or throttled reactor looks busy too, a pool that is short of CPU looks short
//! of threads, and clients that are refused memory keep the CPU busy.

use bosun_config::{BOSUN_BUSINESS_THREADS, BOSUN_POOL_THREADS};
use bosun_engine::stats::StallCause;
use serde::Serialize;

use super::databases::DatabaseRow;
use super::measurements::{Cpu, CpuBound, Measurements, PoolRow};
use super::stalls::StallRow;

/// A reactor, a pool or the CPU budget that is used this much has no room for a burst.
const SATURATED: f64 = 0.85;
/// A quota that throttles this share of its periods is the bottleneck.
const THROTTLED: f64 = 0.25;
/// A pool whose threads want a CPU this much of the time gains nothing from more threads.
const COMPUTING: f64 = 0.7;
/// The mean length of a queue that seldom empties.
const STANDING_QUEUE: f64 = 0.25;
/// With threads to spare, a queue that holds jobs for less than this is only absorbing bursts.
const LONG_WAIT_MS: f64 = 5.0;
/// How long a stall that has ended stays the verdict.
const RECENT_SECONDS: u64 = 5;

#[derive(Debug, Serialize)]
pub(super) struct Verdict {
    /// `none`, `stall`, `quota`, `cpu`, `pool`, `model`, `reactors`, `memory`, `database`,
    /// `connections` or `requests`.
    kind: &'static str,
    /// The thread or pool that the verdict blames, if any.
    subject: Option<String>,
    /// The `id` of the stall that the verdict blames, if any.
    stall: Option<u64>,
    sentence: String,
}

pub(super) fn of(load: &Measurements) -> Verdict {
    let checks = [
        stall,
        shared_thread_stall,
        quota,
        memory,
        inline_jobs,
        pools,
        reactors,
        cpu,
        databases,
        connections,
        requests,
        task_stall,
    ];
    let found = checks.into_iter().find_map(|check| check(load));
    found.unwrap_or_else(|| {
        let sentence = "No bottleneck: the reactors, the pools and the CPU all have room.";
        verdict("none", None, sentence.into())
    })
}

fn verdict(kind: &'static str, subject: Option<&str>, sentence: String) -> Verdict {
    Verdict {
        kind,
        subject: subject.map(str::to_owned),
        stall: None,
        sentence,
    }
}

impl Cpu {
    fn is_used_up(&self) -> bool {
        self.used >= SATURATED * self.budget
    }

    fn remedy(&self) -> &'static str {
        match self.bound_by {
            CpuBound::Limit => {
                "raise the CPU limit (BOSUN_CPU_LIMIT, from resources.limits.cpu) or add replicas"
            }
            CpuBound::Request => MORE_REQUEST,
            CpuBound::Machine => "add replicas, or run it where it has more cores",
        }
    }

    /// Blames other processes, if the service's threads wait for a CPU while much of the service's
    /// budget is unused.
    fn contention(&self) -> Option<String> {
        let Self { used, cores, .. } = *self;
        let is_kept_waiting = self.waiting >= (used / 4.0).max(0.1) && used < 0.75 * self.budget;
        // A quota makes threads wait too.
        let is_throttled = self.throttled.is_some_and(|share| share > 0.0);
        let others = self.others.filter(|others| *others >= 0.25)?;
        (is_kept_waiting && !is_throttled).then(|| {
            format!(
                "other processes use {others:.1} of the {cores} CPUs that this service may run on \
                 while it gets {used:.1}, so {MORE_REQUEST}"
            )
        })
    }
}

const MORE_REQUEST: &str = "raise the CPU request (BOSUN_CPU_REQUEST, from resources.requests.cpu) \
                            or add replicas";

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// On a thread that `is_wanted`, a stall that has not ended, or else the latest recent stall.
fn current_stall(load: &Measurements, is_wanted: impl Fn(&str) -> bool) -> Option<&StallRow> {
    let current = load.stalls.iter().filter(|stall| {
        is_wanted(&stall.current.thread)
            && stall.current.seconds_ago <= RECENT_SECONDS
            && stall.cause != StallCause::Throttled.as_str()
    });
    current.min_by_key(|stall| !stall.current.ongoing)
}

/// `/orders in orders::list (src/http.rs:12)`, or as much of that as is known.
fn culprit(stall: &StallRow) -> String {
    match (&stall.route, &stall.culprit) {
        (Some(route), Some(code)) => format!("{route} in {code}"),
        (Some(one), None) | (None, Some(one)) => one.clone(),
        (None, None) => "a task".into(),
    }
}

fn about_stall(stall: &StallRow, sentence: String) -> Option<Verdict> {
    Some(Verdict {
        stall: Some(stall.id),
        ..verdict("stall", Some(&stall.current.thread), sentence)
    })
}

fn shared_thread_stall(load: &Measurements) -> Option<Verdict> {
    other_stall(load, false)
}

/// A stalled task explains no other symptom, so this check comes last.
fn task_stall(load: &Measurements) -> Option<Verdict> {
    other_stall(load, true)
}

fn other_stall(load: &Measurements, of_a_task: bool) -> Option<Verdict> {
    let stall = current_stall(load, |thread| {
        thread.starts_with("task") == of_a_task && load.threads.iter().any(|one| one.name == thread)
    })?;
    let thread = &stall.current.thread;
    let waiting = match thread.split('-').next() {
        Some("app") => "the set-up's connections, the checks and all background work",
        Some("boss") => "new connections",
        Some("checks") => "the readiness checks",
        Some("consumer") => "its messages",
        _ => "its own task",
    };
    let (code, advice) = (culprit(stall), stall.advice);
    let sentence = format!(
        "The bottleneck is {code}, which stalls {thread} and so holds up {waiting}: {advice}."
    );
    about_stall(stall, sentence)
}

fn stall(load: &Measurements) -> Option<Verdict> {
    let is_reactor = |thread: &str| load.reactors.iter().any(|one| one.name == thread);
    let stall = current_stall(load, is_reactor)?;
    let (code, thread, advice) = (culprit(stall), &stall.current.thread, stall.advice);
    let sentence = match load.steals {
        true => format!("The bottleneck is {code}, which holds up {thread}: {advice}."),
        false => format!(
            "The bottleneck is {code}, which holds up {thread} and all its connections: {advice}. \
             Until then, set BOSUN_MODEL=work-stealing."
        ),
    };
    about_stall(stall, sentence)
}

fn quota(load: &Measurements) -> Option<Verdict> {
    let share = percent(load.cpu.throttled.filter(|share| *share >= THROTTLED)?);
    let sentence = format!(
        "The CPU quota is the bottleneck, freezing all threads in {share} of its periods: {}.",
        load.cpu.remedy()
    );
    Some(verdict("quota", None, sentence))
}

/// Under `single`, a job that is sent to the business pool takes the reactor's time.
fn inline_jobs(load: &Measurements) -> Option<Verdict> {
    let pool = load.pools.iter().find(|pool| pool.threads == 0)?;
    let reactor = load.reactors.first().filter(|_| !load.steals)?;
    let is_full = reactor.busy.max(pool.mean_running) >= SATURATED;
    // Threads do not help jobs that have used up the CPU.
    (is_full && pool.mean_running >= 0.5 && !load.cpu.is_used_up()).then(|| {
        let sentence = format!(
            "The model is the bottleneck: it runs the {} pool's jobs inline, where they take {} \
             of the time of {}. Set BOSUN_MODEL=pooled or BOSUN_MODEL=boss-worker, which give \
             them threads.",
            pool.name,
            percent(pool.mean_running.min(1.0)),
            reactor.name,
        );
        verdict("model", Some(&pool.name), sentence)
    })
}

fn pools(load: &Measurements) -> Option<Verdict> {
    let is_behind = |pool: &&PoolRow| {
        let is_full = pool.mean_running >= SATURATED * pool.threads as f64;
        let is_slow = pool.wait_ms.is_none_or(|wait| wait >= LONG_WAIT_MS);
        let has_backlog = pool.mean_queued >= STANDING_QUEUE && (is_full || is_slow);
        pool.threads > 0 && (pool.refused_per_second > 0.0 || has_backlog)
    };
    let trouble = |pool: &PoolRow| {
        (
            pool.refused_per_second > 0.0,
            (pool.mean_queued * 1e3) as u64,
        )
    };
    let pool = load
        .pools
        .iter()
        .filter(is_behind)
        .max_by_key(|pool| trouble(pool))?;
    let (name, cpu) = (&pool.name, &load.cpu);
    let computes = pool.computing >= COMPUTING;
    let fills_budget = computes && pool.threads as f64 >= cpu.budget;
    let remedy = match cpu.contention().filter(|_| computes) {
        None if fills_budget || cpu.is_used_up() => Some(cpu.remedy().to_owned()),
        contention => contention,
    };
    if let Some(remedy) = remedy {
        let sentence = format!(
            "The CPU is the bottleneck, and the {name} pool's jobs queue for it, \
             so more threads will not help: {remedy}."
        );
        return Some(verdict("cpu", Some(name), sentence));
    }
    let setting = match name.as_str() {
        "business" => &BOSUN_BUSINESS_THREADS,
        _ => &BOSUN_POOL_THREADS.of(name),
    };
    let sentence = format!(
        "The {name} pool is the bottleneck, with all its threads taken while the CPU has room: \
         raise {setting} from {}.",
        pool.threads
    );
    Some(verdict("pool", Some(name), sentence))
}

fn reactors(load: &Measurements) -> Option<Verdict> {
    let all = &load.reactors;
    let busiest = all.iter().max_by(|a, b| a.busy.total_cmp(&b.busy));
    let busiest = busiest.filter(|reactor| reactor.busy >= SATURATED)?;
    let total = all.iter().map(|reactor| reactor.busy).sum::<f64>();
    let sleeps = load.cpu.used < total / 2.0 && busiest.computing < busiest.busy / 2.0;
    let cause = match load.pools.iter().any(|pool| pool.threads == 0) {
        _ if !sleeps => load.cpu.contention(),
        true => {
            Some("handlers block in short spells, so move blocking calls to a named pool".into())
        }
        false => Some("handlers block in short spells, so move blocking calls to a pool".into()),
    };
    if let Some(cause) = cause {
        let sentence = format!("The reactors are the bottleneck, yet use little CPU: {cause}.");
        return Some(verdict("reactors", None, sentence));
    }
    let mean = total / all.len() as f64;
    if mean < 0.75 * busiest.busy {
        if load.steals {
            return None; // The other threads would take any task that was waiting.
        }
        let sentence = format!(
            "{} is the bottleneck, busy {} of the time while other reactors have room: \
             have clients open more connections, or set BOSUN_MODEL=work-stealing.",
            busiest.name,
            percent(busiest.busy),
        );
        return Some(verdict("reactors", Some(&busiest.name), sentence));
    }
    let remedy = match load.cpu.budget as usize {
        cpus if cpus <= all.len() => load.cpu.remedy().into(),
        _ if load.has_one_reactor_by_model => "set BOSUN_MODEL=boss-worker, which has more".into(),
        cpus => format!("raise BOSUN_WORKER_THREADS to {cpus}"),
    };
    let busy = percent(mean);
    let sentence = format!("The reactors are the bottleneck, busy {busy} of the time: {remedy}.");
    Some(verdict("reactors", None, sentence))
}

fn cpu(load: &Measurements) -> Option<Verdict> {
    let cpu = &load.cpu;
    let sentence = if cpu.is_used_up() {
        let (used, remedy) = (percent(cpu.used / cpu.budget), cpu.remedy());
        format!("The CPU is the bottleneck, at {used} of the budget: {remedy}.")
    } else {
        let contention = cpu.contention().filter(|_| cpu.waiting >= 0.5)?;
        format!("The CPU is the bottleneck: {contention}.")
    };
    Some(verdict("cpu", None, sentence))
}

/// A reactor that is behind keeps its connections longer, so this check comes after the reactors'.
fn databases(load: &Measurements) -> Option<Verdict> {
    let is_behind = |pool: &&DatabaseRow| match pool.wait_ms {
        _ if pool.refused_per_second > 0.0 => true,
        // By Little's law, this is the mean length of the queue.
        Some(wait) => wait >= LONG_WAIT_MS && wait / 1e3 * pool.uses_per_second >= STANDING_QUEUE,
        None => pool.waiting > 0,
    };
    let behind = load.databases.iter().filter(is_behind);
    let DatabaseRow { name, limit, .. } = behind.max_by_key(|pool| pool.waiting)?;
    let sentence = format!(
        "The database pool {name} is the bottleneck, with queries waiting for its connections: \
         speed up the dearest statements or, if the server has room, raise max_connections from \
         {limit}."
    );
    Some(verdict("database", Some(name), sentence))
}

fn connections(load: &Measurements) -> Option<Verdict> {
    let (open, limit) = (load.accept.open, load.accept.limit);
    (load.accept.paused || open >= limit).then(|| {
        let sentence = format!(
            "Connections are the bottleneck, with {open} open and new ones waiting: \
             raise BOSUN_MAX_CONNECTIONS from {limit}, and the file limit with it."
        );
        verdict("connections", None, sentence)
    })
}

fn memory(load: &Measurements) -> Option<Verdict> {
    let memory = &load.memory;
    let effect = if memory.cancelled_per_second > 0.0 {
        "clients are being cancelled to free it"
    } else if load.refused_for_memory_per_second > 0.0 {
        "requests are refused for want of it"
    } else if memory.waiting > 0 || memory.waits_per_second > 0.0 {
        "messages are waiting for it"
    } else {
        return None;
    };
    let sentence = format!(
        "Memory is the bottleneck, and {effect}: raise the limit (BOSUN_MEMORY_LIMIT, from \
         resources.limits.memory) or add replicas."
    );
    Some(verdict("memory", None, sentence))
}

fn requests(load: &Measurements) -> Option<Verdict> {
    (load.requests_refused_per_second > 0.0).then(|| {
        let sentence = "The limit on requests in flight is the bottleneck, while the threads have \
                        room: find what handlers are waiting for, or raise BOSUN_MAX_REQUESTS.";
        verdict("requests", None, sentence.into())
    })
}

#[cfg(test)]
mod tests;
