//! The plan itself, as data, as JSON and as text.

use std::fmt::{self, Display};
use std::net::SocketAddr;

use bosun_config::{
    BOSUN_BOSS_THREADS, BOSUN_BUSINESS_THREADS, BOSUN_MAX_CONNECTIONS, BOSUN_MAX_REQUESTS,
    BOSUN_MEMORY_LIMIT, BOSUN_POOL_THREADS, BOSUN_WORKER_THREADS, Model, Settings,
};
use serde::Serialize;

use super::words::{counted, cpu_list, size};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Plan {
    pub model: Model,
    pub backend: Backend,
    /// The affinity mask, which every thread but a pinned reactor keeps.
    pub cpus: Vec<usize>,
    /// In CPUs.
    pub budget: f64,
    /// The number of boss threads. With none, each reactor accepts on a socket of its own.
    pub bosses: usize,
    pub workers: Workers,
    /// The HTTP listener is first.
    pub listeners: Vec<ListenerPlan>,
    /// The business pool is first.
    pub pools: Vec<PoolPlan>,
    /// In bytes.
    pub memory_limit: usize,
    /// The bytes that may be held on peers' behalf.
    pub memory_budget: usize,
    pub max_connections: usize,
    pub max_requests: usize,
    /// A sentence that explains each choice.
    pub reasons: Vec<String>,
}

/// How reactors read and write their sockets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Backend {
    Epoll,
    IoUring,
}

/// The threads that do I/O and run handlers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Workers {
    /// Single-threaded runtimes, each with the CPU it is pinned to, if any.
    Reactors { cpus: Vec<Option<usize>> },
    /// A thread for each connection, over one shared runtime of `threads`.
    PerConnection { threads: usize },
    /// One multi-threaded runtime.
    Stealing { threads: usize },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PoolPlan {
    pub name: String,
    /// With no threads, a job runs inline, on the thread that submits it.
    pub threads: usize,
    pub(crate) queue: usize,
    pub(crate) nice: i32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ListenerPlan {
    pub name: String,
    pub(crate) address: SocketAddr,
    pub(crate) tls: bool,
}

impl Workers {
    /// How many long-lived threads there are.
    pub fn threads(&self) -> usize {
        match self {
            Self::Reactors { cpus } => cpus.len(),
            Self::PerConnection { threads } | Self::Stealing { threads } => *threads,
        }
    }

    /// How many tokio runtimes the threads make up.
    pub fn runtimes(&self) -> usize {
        match self {
            Self::Reactors { cpus } => cpus.len(),
            Self::PerConnection { .. } | Self::Stealing { .. } => 1,
        }
    }
}

impl Plan {
    /// The free memory that the allocator may keep for each thread that serves connections.
    pub fn spare_per_heap(&self) -> usize {
        let threads = match self.workers {
            Workers::PerConnection { .. } => self.max_connections,
            _ => self.workers.threads(),
        };
        self.memory_limit / 16 / threads
    }

    /// Has `config` show the values chosen here in place of `auto`.
    pub fn show_in(&self, settings: &mut Settings) {
        settings.show_planned(&BOSUN_BOSS_THREADS, self.bosses);
        settings.show_planned(&BOSUN_WORKER_THREADS, self.workers.threads());
        settings.show_planned(&BOSUN_MAX_CONNECTIONS, self.max_connections);
        settings.show_planned(&BOSUN_MAX_REQUESTS, self.max_requests);
        settings.show_planned(&BOSUN_MEMORY_LIMIT, size(self.memory_limit));
        let (business, named) = self.pools.split_first().expect("there is a business pool");
        settings.show_planned(&BOSUN_BUSINESS_THREADS, business.threads);
        for pool in named {
            settings.show_planned(&BOSUN_POOL_THREADS.of(&pool.name), pool.threads);
        }
    }
}

impl Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Epoll => "epoll",
            Self::IoUring => "io-uring",
        })
    }
}

impl Display for Workers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let threads = counted(self.threads(), "thread");
        match self {
            Self::Reactors { cpus } => {
                let reactors = counted(cpus.len(), "reactor");
                match cpus.iter().copied().collect::<Option<Vec<_>>>().as_deref() {
                    Some([cpu]) => write!(f, "{reactors}, pinned to CPU {cpu}"),
                    Some(cpus) => write!(f, "{reactors}, pinned to CPUs {}", cpu_list(cpus)),
                    None => write!(f, "{reactors}, not pinned"),
                }
            }
            Self::PerConnection { .. } => write!(
                f,
                "a thread for each connection, over a runtime of {threads}"
            ),
            Self::Stealing { .. } => write!(f, "a work-stealing runtime of {threads}"),
        }
    }
}

impl Display for PoolPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            name,
            threads,
            queue,
            nice,
        } = self;
        match threads {
            0 => write!(f, "{name}: inline, on the handler's thread"),
            _ => write!(
                f,
                "{name}: {} at nice {nice}, a queue of {queue}",
                counted(*threads, "thread")
            ),
        }
    }
}

impl Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let acceptors = match (self.bosses, self.workers.threads()) {
            (0, 1) => "the reactor".to_owned(),
            (0, _) => "each reactor, on its own socket".to_owned(),
            (bosses, _) => counted(bosses, "boss thread"),
        };
        writeln!(f, "model        {}", self.model)?;
        writeln!(f, "I/O          {}", self.backend)?;
        writeln!(
            f,
            "CPU budget   {} of {}",
            self.budget,
            counted(self.cpus.len(), "CPU")
        )?;
        for ListenerPlan { name, address, tls } in &self.listeners {
            let tls = if *tls { ", with TLS" } else { "" };
            writeln!(f, "listener     {name}: {address}{tls}")?;
        }
        writeln!(f, "accepts      {acceptors}")?;
        writeln!(f, "workers      {}", self.workers)?;
        for pool in &self.pools {
            writeln!(f, "pool         {pool}")?;
        }
        let [budget, limit] = [self.memory_budget, self.memory_limit].map(size);
        writeln!(
            f,
            "memory       a budget of {budget}, in a limit of {limit}"
        )?;
        writeln!(f, "connections  at most {}", self.max_connections)?;
        writeln!(f, "requests     at most {}", self.max_requests)?;
        write!(f, "\nWhy:")?;
        self.reasons
            .iter()
            .try_for_each(|reason| write!(f, "\n- {reason}"))
    }
}
