//! What exists for the whole life of a service: its counters, its pools and its `app` thread.

use std::sync::Arc;

use bosun_context::error::Result;
use bosun_engine::lifecycle::{Lifecycle, Phase};
use bosun_engine::net::NetContext;
use bosun_engine::stats::Stats;
use bosun_engine::{EventLoop, Pools, Threads, single_threaded};
use tokio::runtime::Handle;

use crate::app::app_thread::{AppThread, Setup};
use crate::app::endpoints::EndpointBuilder;
use crate::app::pools::PoolHandles;
use crate::app::{App, Launch, Tasks};

/// The state that all of a service's threads share.
pub(super) struct Shared {
    pub(super) lifecycle: Lifecycle,
    pub(super) stats: Arc<Stats>,
    pub(super) net: Arc<NetContext>,
}

impl Shared {
    pub(super) fn new(launch: &Launch) -> Self {
        let plan = &launch.plan;
        let pools = plan.pools.iter().map(|pool| pool.name.as_str());
        let listeners = plan.listeners.iter().map(|one| one.name.as_str());
        let stats = Arc::new(Stats::new(plan.workers.threads(), pools, listeners));
        Self {
            lifecycle: Lifecycle::default(),
            net: NetContext::new(&launch.settings, &launch.host, plan, &stats),
            stats,
        }
    }
}

pub(super) struct Foundation {
    pub(super) shared: Shared,
    pub(super) threads: Threads,
    /// The `app` thread's runtime, which drives the I/O of pools and of background work.
    pub(super) runtime: Handle,
    pub(super) pools: Pools,
    pub(super) tasks: Tasks,
    pub(super) app: AppThread,
}

impl Foundation {
    /// Starts the pools, and the set-up on the `app` thread.
    pub(super) fn start(launch: &Launch, shared: Shared, setup: Setup) -> Result<Self> {
        let (settings, plan) = (&launch.settings, &launch.plan);
        let (lifecycle, stats) = (&shared.lifecycle, &shared.stats);
        let threads = Threads::new(lifecycle.clone(), Arc::clone(stats));
        let event_loop = EventLoop::new(single_threaded())?;
        let runtime = event_loop.handle();
        let pools = Pools::start(&plan.pools, stats, threads.clone(), runtime.clone())?;
        let tasks = Tasks::new(plan.max_requests, Arc::clone(stats));
        let handles = PoolHandles::new(&pools);
        let app = App::new(&launch.identity, settings, handles, lifecycle, &tasks);
        let builder = EndpointBuilder {
            settings: settings.clone(),
            plan: plan.clone(),
            certificates: launch.tls.clone(),
            net: Arc::clone(&shared.net),
            lifecycle: lifecycle.clone(),
        };
        Ok(Self {
            app: AppThread::start(&threads, event_loop, app, setup, builder)?,
            shared,
            threads,
            runtime,
            pools,
            tasks,
        })
    }

    /// Runs the shutdown hooks, and then stops every thread.
    pub(super) async fn stop(self) {
        self.shared.lifecycle.advance(Phase::Stopping);
        self.app.shut_down().await;
        drop(self.pools);
        self.threads.stop().await;
    }
}
