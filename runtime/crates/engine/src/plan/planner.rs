//! The planner: a pure function from settings and host facts to a plan, or to a list of all
//! problems.

use bosun_config::{
    BOSUN_BOSS_THREADS, BOSUN_BUSINESS_QUEUE, BOSUN_BUSINESS_THREADS, BOSUN_IO,
    BOSUN_MAX_CONNECTIONS, BOSUN_MODEL, BOSUN_PIN, BOSUN_POOL_THREADS, BOSUN_WORKER_THREADS, Io,
    Millicores, Model, Pin, PoolKind, Problem, Setting, Settings,
};

use super::budget::budget;
use super::host::Host;
use super::layout::{Backend, ListenerPlan, Plan, PoolPlan, Workers};
use super::memory::Memory;
use super::words::counted;
use super::{pinning, portable};

/// However high the file limit is, the default cap on connections goes no higher.
const MAX_DEFAULT_CONNECTIONS: usize = 1_000_000;
const DEFAULT_CONNECTION_THREADS: usize = 256;
const MAX_CONNECTION_THREADS: usize = 10_000;

pub fn plan(settings: &Settings, host: &Host) -> Result<Plan, Vec<Problem>> {
    let mut reasons = Vec::new();
    if !host.is_linux {
        let problems = Vec::from_iter(portable::problems(settings));
        if !problems.is_empty() {
            return Err(problems);
        }
        reasons.push(portable::REASON.to_owned());
    }
    let (budget, reason) = budget(settings, host);
    reasons.push(reason);
    let mut planner = Planner {
        settings,
        host,
        budget,
        reasons,
        problems: Vec::new(),
    };
    let workers = planner.workers();
    let bosses = planner.bosses(&workers);
    let backend = planner.backend(&workers);
    let pools = planner.pools();
    let memory = Memory::new(settings, host);
    planner.reasons.push(memory.reason.clone());
    let max_connections = planner.max_connections(bosses + workers.threads(), &memory);
    let (max_requests, cause) = memory.requests(settings);
    let requests = counted(max_requests, "waiting request");
    planner
        .reasons
        .push(format!("At most {requests}: {cause}."));
    if !planner.problems.is_empty() {
        return Err(planner.problems);
    }
    Ok(Plan {
        model: settings.model,
        backend,
        cpus: host.cpus.clone(),
        budget: budget.cpus(),
        bosses,
        workers,
        listeners: Vec::from_iter(settings.listeners.iter().map(|listener| ListenerPlan {
            name: listener.name.clone(),
            address: listener.address,
            tls: listener.tls,
        })),
        pools,
        memory_limit: memory.limit,
        memory_budget: memory.budget,
        max_connections,
        max_requests,
        reasons: planner.reasons,
    })
}

struct Planner<'a> {
    settings: &'a Settings,
    host: &'a Host,
    budget: Millicores,
    reasons: Vec<String>,
    problems: Vec<Problem>,
}

impl Planner<'_> {
    /// Rounded down: a thread with part of a core gets throttled in the middle of a request.
    fn whole_cpus(&self) -> usize {
        (self.budget.0 / 1000).max(1)
    }

    fn blocking_threads(&self) -> usize {
        (self.budget.0 * 4 / 1000).max(4)
    }

    fn refuse(&mut self, setting: &Setting, advice: String) {
        self.problems.push(self.settings.problem(setting, advice));
    }

    fn contradicts_model(&mut self, setting: &Setting, fact: &str, remedy: &str) {
        let model = self.settings.model;
        self.refuse(
            setting,
            format!("contradicts {BOSUN_MODEL}={model}, which {fact}; {remedy}"),
        );
    }

    fn workers(&mut self) -> Workers {
        let Settings { model, pin, .. } = self.settings;
        let threads = self.worker_threads();
        let workers = match model {
            Model::ThreadPerConnection => Workers::PerConnection { threads },
            Model::WorkStealing => Workers::Stealing { threads },
            Model::BossWorker | Model::Single | Model::Pooled | Model::Reuseport => {
                return self.reactors(threads);
            }
        };
        if matches!(pin, Pin::On | Pin::Cpus(_)) {
            self.contradicts_model(
                &BOSUN_PIN,
                "has no reactors to pin",
                "unset it, or use boss-worker",
            );
        }
        self.reasons.push(format!(
            "Nothing is pinned: only reactors are, and {model} has none."
        ));
        workers
    }

    fn worker_threads(&mut self) -> usize {
        let Settings {
            model,
            pin,
            worker_threads,
            ..
        } = self.settings;
        let (threads, cause) = match (model, *worker_threads, pin) {
            (Model::Single | Model::Pooled, asked, _) => {
                if asked.is_some_and(|threads| threads != 1) {
                    self.contradicts_model(
                        &BOSUN_WORKER_THREADS,
                        "has one reactor",
                        "unset it, or use boss-worker or reuseport",
                    );
                }
                (1, format!("{model} has one reactor, whatever the budget"))
            }
            (Model::ThreadPerConnection, asked, _) => {
                if asked.is_some() {
                    let remedy =
                        format!("unset it, and bound the threads with {BOSUN_MAX_CONNECTIONS}");
                    self.contradicts_model(
                        &BOSUN_WORKER_THREADS,
                        "starts a thread for each connection",
                        &remedy,
                    );
                }
                (self.whole_cpus(), "connection threads share a runtime of the budget's size for timers and spawned tasks".into())
            }
            (_, Some(threads), _) if threads > self.whole_cpus() => (
                threads,
                format!(
                    "{BOSUN_WORKER_THREADS} says so, though they will compete for {}",
                    self.budget
                ),
            ),
            (_, Some(threads), _) => (threads, format!("{BOSUN_WORKER_THREADS} says so")),
            (_, None, Pin::Cpus(cpus)) => (cpus.len(), format!("one for each CPU in {BOSUN_PIN}")),
            (_, None, _) => (
                self.whole_cpus(),
                "the budget, rounded down, and at least 1".into(),
            ),
        };
        self.reasons
            .push(format!("{}: {cause}.", counted(threads, "worker thread")));
        threads
    }

    fn reactors(&mut self, count: usize) -> Workers {
        match pinning::pin(self.settings, self.host, self.budget, count) {
            Ok((cpus, reason)) => {
                self.reasons.push(reason);
                Workers::Reactors { cpus }
            }
            Err(problem) => {
                self.problems.push(problem);
                Workers::Reactors {
                    cpus: vec![None; count],
                }
            }
        }
    }

    fn bosses(&mut self, workers: &Workers) -> usize {
        let Settings {
            model,
            boss_threads,
            ..
        } = self.settings;
        if matches!(model, Model::Single | Model::Pooled | Model::Reuseport) {
            if boss_threads.is_some() {
                self.contradicts_model(
                    &BOSUN_BOSS_THREADS,
                    "has no boss",
                    "unset it, or use boss-worker",
                );
            }
            self.reasons.push(format!(
                "No boss thread: in {model}, a reactor accepts its own connections."
            ));
            return 0;
        }
        let (bosses, cause) = match (boss_threads, self.settings.tls()) {
            (Some(bosses), _) => (*bosses, format!("{BOSUN_BOSS_THREADS} says so")),
            (None, Some(_)) => (
                (workers.threads() / 2).max(2),
                "they do the TLS handshakes, so half the workers, and at least 2".into(),
            ),
            (None, None) => (1, "without TLS handshakes, accepting is little work".into()),
        };
        self.reasons
            .push(format!("{}: {cause}.", counted(bosses, "boss thread")));
        bosses
    }

    fn backend(&mut self, workers: &Workers) -> Backend {
        let Settings { model, io, .. } = self.settings;
        let has_reactors = matches!(workers, Workers::Reactors { .. });
        let (backend, cause) = match (io, has_reactors, &self.host.io_uring) {
            _ if !self.host.is_linux => (
                Backend::Epoll,
                "that stands for the system's own poller, which is kqueue on macOS".to_owned(),
            ),
            (Io::Epoll, ..) => (Backend::Epoll, format!("{BOSUN_IO} is epoll")),
            (Io::Uring, true, Ok(())) => (Backend::IoUring, format!("{BOSUN_IO} is io-uring")),
            (Io::Auto, true, Ok(())) => (
                Backend::IoUring,
                format!("{BOSUN_IO} is auto, and the kernel allows it"),
            ),
            (Io::Auto, true, Err(cause)) => (
                Backend::Epoll,
                format!("{BOSUN_IO} is auto, and io_uring is not available ({cause})"),
            ),
            (Io::Auto, false, _) => (
                Backend::Epoll,
                format!("{BOSUN_IO} is auto, and {model} has no reactors to own a ring"),
            ),
            (Io::Uring, true, Err(cause)) => {
                let advice = format!(
                    "io_uring is not available ({cause}); to fall back to epoll, set {BOSUN_IO}=auto"
                );
                self.refuse(&BOSUN_IO, advice);
                return Backend::Epoll;
            }
            (Io::Uring, false, _) => {
                self.contradicts_model(
                    &BOSUN_IO,
                    "has no reactors to own a ring",
                    "use epoll or auto, or boss-worker",
                );
                return Backend::Epoll;
            }
        };
        self.reasons
            .push(format!("Sockets use {backend}: {cause}."));
        backend
    }

    fn pools(&mut self) -> Vec<PoolPlan> {
        const BLOCKING: &str =
            "4 for each CPU of the budget, and at least 4, since its jobs may block";
        let settings = self.settings;
        let nice = match self.host.is_linux {
            true => settings.business_nice,
            false => 0,
        };
        let mut pools = Vec::new();
        let mut add = |name: &str, threads, queue| {
            pools.push(PoolPlan {
                name: name.to_owned(),
                threads,
                queue,
                nice,
            });
        };
        let sized = |name: &str, threads, cause: &str| {
            format!(
                "The {name} pool has {}: {cause}.",
                counted(threads, "thread")
            )
        };

        if matches!(settings.model, Model::Single | Model::ThreadPerConnection) {
            for setting in [&BOSUN_BUSINESS_THREADS, &BOSUN_BUSINESS_QUEUE] {
                if settings.is_set(setting) {
                    self.contradicts_model(
                        setting,
                        "runs business jobs inline",
                        "unset it, or use pooled or boss-worker",
                    );
                }
            }
            self.reasons.push(format!(
                "Business jobs run inline: {} has no business pool.",
                settings.model
            ));
            add("business", 0, settings.business_queue);
        } else {
            let (threads, cause) = match settings.business_threads {
                Some(threads) => (threads, format!("{BOSUN_BUSINESS_THREADS} says so")),
                None => (self.blocking_threads(), BLOCKING.into()),
            };
            self.reasons.push(sized("business", threads, &cause));
            add("business", threads, settings.business_queue);
        }

        for pool in &settings.pools {
            let setting = BOSUN_POOL_THREADS.of(&pool.name);
            let (threads, cause) = match (pool.threads, pool.kind) {
                (Some(threads), _) if settings.is_set(&setting) => {
                    (threads, format!("{setting} says so"))
                }
                (Some(threads), _) => (threads, "the service declares that many".into()),
                (None, PoolKind::Cpu) => (
                    self.whole_cpus(),
                    "its jobs compute, so the budget, rounded down, and at least 1".into(),
                ),
                (None, PoolKind::Blocking) => (self.blocking_threads(), BLOCKING.into()),
            };
            self.reasons.push(sized(&pool.name, threads, &cause));
            add(&pool.name, threads, pool.queue);
        }
        pools
    }

    /// Leaves descriptors for the runtimes, and for probes, files and outbound connections.
    fn max_connections(&mut self, io_threads: usize, memory: &Memory) -> usize {
        let limit = usize::try_from(self.host.file_limit).unwrap_or(usize::MAX);
        let headroom = 32 + 4 * io_threads + limit / 8;
        let room = limit.saturating_sub(headroom);
        let per_connection = self.settings.model == Model::ThreadPerConnection;
        let affordable = memory.connections(self.settings);
        let (cap, cause) = match self.settings.max_connections {
            Some(cap) if per_connection && cap > MAX_CONNECTION_THREADS => {
                let remedy = format!("use at most {MAX_CONNECTION_THREADS}, or boss-worker");
                self.contradicts_model(
                    &BOSUN_MAX_CONNECTIONS,
                    "would start that many threads",
                    &remedy,
                );
                return cap;
            }
            Some(cap) if cap > limit => {
                let advice = format!(
                    "is above the limit of {limit} open files; use at most {room}, or raise `ulimit -n`"
                );
                self.refuse(&BOSUN_MAX_CONNECTIONS, advice);
                return cap;
            }
            Some(cap) if cap > room => (
                cap,
                format!(
                    "{BOSUN_MAX_CONNECTIONS} says so, though the limit of {limit} open files may be reached first"
                ),
            ),
            Some(cap) => (cap, format!("{BOSUN_MAX_CONNECTIONS} says so")),
            None if room == 0 => {
                let advice = format!(
                    "leaves no descriptors for connections; raise it to {} or more",
                    (2 * headroom).max(1024)
                );
                self.problems
                    .push(Problem::new("ulimit -n", &limit.to_string(), advice));
                return 0;
            }
            None if per_connection && room > DEFAULT_CONNECTION_THREADS => {
                (DEFAULT_CONNECTION_THREADS, "each one takes a thread".into())
            }
            None if affordable.0 < room.min(MAX_DEFAULT_CONNECTIONS) => affordable,
            None if room > MAX_DEFAULT_CONNECTIONS => (
                MAX_DEFAULT_CONNECTIONS,
                "the limit on open files is higher still".into(),
            ),
            None => (
                room,
                format!(
                    "the limit of {limit} open files, less {headroom} for probes, files and outbound calls"
                ),
            ),
        };
        self.reasons
            .push(format!("At most {}: {cause}.", counted(cap, "connection")));
        cap
    }
}
