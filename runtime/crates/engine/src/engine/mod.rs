//! Starts, pins, watches and stops the threads of a [`Plan`].
//!
//! The engine knows connections, and not what is spoken over them: see
//! [`Protocol`](crate::net::Protocol). One engine runs every thread model. It never asks for the
//! model's name, only what the plan says about who accepts and who does I/O.
//!
//! Invariant: no runtime stops until [`Threads::stop`]. A socket in a user's connection pool
//! belongs to the runtime that opened it, and shutdown hooks may still need that socket.

mod balance;
mod boss;
mod context;
mod heartbeat;
mod masks;
mod pools;
mod supervisor;
mod threads;
mod watchdog;
mod watched;
mod workers;

use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::runtime::Handle;

use self::balance::WorkerBalancer;
pub use self::context::{Endpoint, EngineContext};
pub use self::pools::Pools;
#[cfg(test)]
pub(crate) use self::threads::kill_this_loop;
pub use self::threads::{Threads, single_threaded};
use self::watchdog::Watchdog;
pub use self::watched::{EventLoop, IfStuck};
use self::workers::WorkerGroup;
use crate::memory;
use crate::net::Listener;
use crate::plan::Plan;

/// The running bosses and workers.
pub struct Engine {
    listeners: Vec<Weak<Listener>>,
    workers: Vec<Handle>,
}

impl Engine {
    /// How many listening sockets a plan needs.
    pub fn listeners_for(plan: &Plan) -> usize {
        match plan.bosses {
            0 => plan.workers.threads(),
            _ => 1,
        }
    }

    /// Starts the threads, and spawns the watchdog and the other monitors on the current runtime.
    ///
    /// `listeners` has [`listeners_for`](Self::listeners_for) sockets for each endpoint.
    pub fn start(context: EngineContext, listeners: Vec<Vec<Listener>>) -> io::Result<Self> {
        let context = Arc::new(context);
        let share = |sockets: Vec<_>| Vec::from_iter(sockets.into_iter().map(Arc::new));
        let listeners = Vec::from_iter(listeners.into_iter().map(share));
        let has_boss = context.plan.bosses > 0 && !listeners.is_empty();
        let earlier = crate::os::thread::with_descendants();
        let workers = WorkerGroup::start(&context, if has_boss { &[] } else { &listeners })?;
        let engine = Self {
            listeners: listeners.iter().flatten().map(Arc::downgrade).collect(),
            workers: workers.handles(),
        };
        let balancer = Arc::new(WorkerBalancer::new(&context));
        tokio::spawn(Watchdog::new(&context, workers.watched(), &balancer).run());
        tokio::spawn(masks::restore(
            context.plan.cpus.clone(),
            workers.pinned(),
            earlier,
        ));
        let net = Arc::clone(&context.net);
        tokio::spawn(memory::monitor(Arc::clone(&net.budget), move || {
            net.connections.open()
        }));
        if has_boss {
            if workers.own_their_connections() {
                tokio::spawn(Arc::clone(&balancer).rebalance());
            }
            boss::start(&context, &listeners.concat(), Arc::new(workers), &balancer)?;
        }
        Ok(engine)
    }

    pub fn has_listeners(&self) -> bool {
        !self.listeners.is_empty()
    }

    /// The workers' runtimes, if the service has no listener. Otherwise none.
    pub fn spare_workers(&self) -> impl Iterator<Item = Handle> {
        self.workers
            .iter()
            .filter(|_| !self.has_listeners())
            .cloned()
    }

    /// Resolves once every acceptor has seen the drain begin and has closed its listener.
    pub async fn listeners_closed(&self) {
        while self.listeners.iter().any(|open| open.strong_count() > 0) {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
}
