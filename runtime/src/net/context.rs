//! What all of a service's connections share, whatever their protocol.

use std::net::SocketAddr;
use std::sync::Arc;

use super::{Connections, Timeouts};
use crate::config::Settings;
use crate::memory::Budget;
use crate::os::clock::Throttle;
use crate::plan::Plan;
use crate::stats::{Limit, Stats};

pub(crate) struct NetContext {
    pub(crate) connections: Arc<Connections>,
    pub(crate) budget: Arc<Budget>,
    pub(crate) timeouts: Timeouts,
    pub(crate) stats: Arc<Stats>,
    logged: [Throttle; Limit::ALL.len()],
}

impl NetContext {
    pub(crate) fn new(settings: &Settings, plan: &Plan, stats: &Arc<Stats>) -> Arc<Self> {
        Arc::new(Self {
            connections: Connections::new(plan.max_connections, Arc::clone(stats)),
            budget: Budget::new(
                plan.memory_limit,
                plan.memory_budget,
                settings.max_body,
                stats.workers.len(),
            ),
            timeouts: Timeouts {
                header: settings.header_timeout,
                io: settings.io_timeout,
                idle: settings.idle_timeout,
            },
            stats: Arc::clone(stats),
            logged: Default::default(),
        })
    }

    /// Counts a connection as closed for `limit`, and logs that now and then.
    pub(super) fn report(&self, limit: Limit, peer: SocketAddr) {
        const MESSAGE: &str = "connection closed at a limit";
        self.stats.closed(limit).increment();
        let Some(count) = self.logged[limit as usize].allow() else {
            return;
        };
        let (is_routine, setting) = (limit.is_routine(), limit.setting());
        let limit = limit.as_str();
        if is_routine {
            tracing::info!(limit, setting, %peer, count, "{MESSAGE}");
        } else {
            tracing::warn!(limit, setting, %peer, count, "{MESSAGE}");
        }
    }
}
