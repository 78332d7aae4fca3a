//! What a listener's connections share, whatever their protocol.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bosun_config::Settings;

use super::{Connections, Timeouts};
use crate::memory::{Budget, Footprint};
use crate::os::clock::{AtomicMoment, Moment, Throttle};
use crate::plan::{Host, Plan};
use crate::stats::{Limit, ListenerStats, Stats};

pub struct NetContext {
    pub connections: Arc<Connections>,
    pub budget: Arc<Budget>,
    pub timeouts: Timeouts,
    pub stats: Arc<Stats>,
    /// The listener's index in [`Stats::listeners`].
    listener: usize,
    /// When a client was last turned away for lack of memory.
    pub(super) turned_away: AtomicMoment,
    logged: [Throttle; Limit::ALL.len()],
}

impl NetContext {
    /// The context of the first listener, with a new connection cap and memory budget.
    pub fn new(settings: &Settings, host: &Host, plan: &Plan, stats: &Arc<Stats>) -> Arc<Self> {
        // A cgroup with a higher limit than the service's holds other programs too.
        let group = (host.memory_group.clone()).filter(|group| group.limit == plan.memory_limit);
        Arc::new(Self {
            connections: Connections::new(plan.max_connections, Arc::clone(stats)),
            budget: Budget::new(
                plan.memory_limit,
                plan.memory_budget,
                settings.max_body,
                stats.workers.len(),
                Footprint::of_this_process(group),
            ),
            timeouts: Timeouts {
                header: settings.header_timeout,
                io: settings.io_timeout,
                idle: settings.idle_timeout,
            },
            stats: Arc::clone(stats),
            listener: 0,
            turned_away: AtomicMoment::new(Moment::ZERO),
            logged: Default::default(),
        })
    }

    /// The context of another listener, which shares this listener's connection cap and memory
    /// budget.
    pub fn for_listener(&self, listener: usize, idle: Duration) -> Arc<Self> {
        Arc::new(Self {
            connections: Arc::clone(&self.connections),
            budget: Arc::clone(&self.budget),
            timeouts: Timeouts {
                idle,
                ..self.timeouts
            },
            stats: Arc::clone(&self.stats),
            listener,
            turned_away: AtomicMoment::new(Moment::ZERO),
            logged: Default::default(),
        })
    }

    /// How many bytes each open connection could receive at once, before the pod reached its memory
    /// limit.
    pub fn room_for_each(&self) -> usize {
        self.budget.headroom() / self.connections.open().max(1)
    }

    pub fn listener(&self) -> &ListenerStats {
        &self.stats.listeners[self.listener]
    }

    /// Counts a connection as closed for `limit`, and logs that now and then.
    pub(super) fn report(&self, limit: Limit, peer: SocketAddr) {
        const MESSAGE: &str = "connection closed at a limit";
        self.listener().closed(limit).increment();
        let Some(count) = self.logged[limit as usize].allow() else {
            return;
        };
        let (is_routine, setting) = (limit.is_routine(), limit.setting());
        let (limit, listener) = (limit.as_str(), &self.listener().name);
        if is_routine {
            tracing::info!(limit, setting, listener, %peer, count, "{MESSAGE}");
        } else {
            tracing::warn!(limit, setting, listener, %peer, count, "{MESSAGE}");
        }
    }
}
