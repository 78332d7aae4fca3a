//! Starts, pins, watches and stops the threads of a [`Plan`].
//!
//! There is one engine. It never asks which model it is running, only what the plan says about who
//! accepts and who does I/O.
//!
//! Invariant: no runtime stops until [`Threads::stop`]. A socket in a user's connection pool belongs
//! to the runtime that opened it, and shutdown hooks may still need it.

mod balance;
mod boss;
mod masks;
mod pools;
mod pulse;
mod supervisor;
mod threads;
mod watchdog;
mod workers;

use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use self::balance::Balancer;
pub(crate) use self::pools::Pools;
#[cfg(test)]
pub(crate) use self::threads::kill_this_loop;
pub(crate) use self::threads::{Threads, single_threaded};
use self::watchdog::Watchdog;
use self::workers::Workers;
use crate::config::Settings;
use crate::lifecycle::Lifecycle;
use crate::memory;
use crate::net::{Acceptor, Admission, Admitted, Listener, NetContext};
use crate::plan::{Host, Plan};
use crate::serve::Server;
use crate::stats::Stats;

/// What the threads of a running service have in common.
pub(crate) struct Crew {
    pub(crate) settings: Settings,
    pub(crate) host: Host,
    pub(crate) plan: Plan,
    pub(crate) server: Arc<Server>,
    pub(crate) admission: Arc<Admission>,
    pub(crate) net: Arc<NetContext>,
    pub(crate) lifecycle: Lifecycle,
    pub(crate) stats: Arc<Stats>,
    pub(crate) threads: Threads,
}

impl Crew {
    fn acceptor(
        &self,
        listener: Arc<Listener>,
        deliver: impl Fn(Admitted, tokio::sync::OwnedSemaphorePermit) + Send + Sync + 'static,
    ) -> Arc<Acceptor> {
        Acceptor::new(
            listener,
            Arc::clone(&self.admission),
            Arc::clone(&self.net),
            self.lifecycle.clone(),
            deliver,
        )
    }
}

/// The running bosses and workers.
pub(crate) struct Engine {
    listeners: Vec<Weak<Listener>>,
}

impl Engine {
    /// How many listening sockets a plan needs.
    pub(crate) fn listeners_for(plan: &Plan) -> usize {
        match plan.bosses {
            0 => plan.workers.threads(),
            _ => 1,
        }
    }

    /// Starts the threads, and puts their watchers on the current runtime.
    pub(crate) fn start(crew: Crew, listeners: Vec<Listener>) -> io::Result<Self> {
        let crew = Arc::new(crew);
        let listeners: Vec<_> = listeners.into_iter().map(Arc::new).collect();
        let engine = Self {
            listeners: listeners.iter().map(Arc::downgrade).collect(),
        };
        let has_boss = crew.plan.bosses > 0;
        let workers = Workers::start(&crew, if has_boss { &[] } else { &listeners })?;
        tokio::spawn(Watchdog::new(&crew, workers.watched()).run());
        tokio::spawn(masks::restore(crew.plan.cpus.clone(), workers.pinned()));
        tokio::spawn(memory::monitor(Arc::clone(&crew.net.budget)));
        if has_boss {
            let balancer = Arc::new(Balancer::new(&crew));
            if workers.own_their_connections() {
                tokio::spawn(Arc::clone(&balancer).rebalance());
            }
            boss::start(&crew, &listeners[0], Arc::new(workers), &balancer)?;
        }
        Ok(engine)
    }

    /// Resolves once every acceptor has heard of the drain and closed its listener.
    pub(crate) async fn listeners_closed(&self) {
        while self.listeners.iter().any(|open| open.strong_count() > 0) {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
}
