//! The last stage: the reactors serve and the background work runs, until the drain.

use std::net::SocketAddr;
use std::sync::Arc;

use bosun_context::error::{Error, Result};
use bosun_engine::lifecycle::Phase;
use bosun_engine::{Engine, EngineContext};
use bosun_messaging::Executor;
use bosun_telemetry::Telemetry;
use tokio::sync::mpsc::Receiver;

use super::drain;
use super::foundation::Foundation;
use super::prepared::Prepared;
use crate::app::Launch;
use crate::app::background::{self, BackgroundContext};
use crate::app::reload::Reloader;
use crate::app::signals::Controls;

/// Where a service that has begun to serve can be reached.
#[derive(Debug)]
pub(crate) struct Started {
    /// `None` if the service has no routes.
    pub(crate) http: Option<SocketAddr>,
    /// The named listeners.
    pub(crate) listeners: Vec<(String, SocketAddr)>,
    pub(crate) admin: SocketAddr,
}

pub(super) struct Running<'a> {
    launch: &'a Launch,
    foundation: &'a mut Foundation,
    engine: Engine,
    /// The errors of the background work that the service cannot do without.
    failures: Receiver<Error>,
}

impl<'a> Running<'a> {
    pub(super) fn start(
        prepared: Prepared,
        launch: &'a Launch,
        foundation: &'a mut Foundation,
    ) -> Result<(Self, Started)> {
        let named = prepared.named.iter();
        let started = Started {
            http: prepared.http.as_ref().map(|(port, _)| port.address),
            listeners: Vec::from_iter(named.map(|(port, _)| (port.name.clone(), port.address))),
            admin: prepared.admin.admin,
        };

        let (shared, threads) = (&foundation.shared, &foundation.threads);
        let all = prepared.http.into_iter().chain(prepared.named);
        let (sockets, endpoints) = all.map(|(port, endpoint)| (port.sockets, endpoint)).unzip();
        let context = EngineContext {
            settings: launch.settings.clone(),
            host: launch.host.clone(),
            plan: launch.plan.clone(),
            endpoints,
            net: Arc::clone(&shared.net),
            lifecycle: shared.lifecycle.clone(),
            stats: Arc::clone(&shared.stats),
            threads: threads.clone(),
            stacks: bosun_diagnostics::Stacks::new(launch.plan.memory_limit),
        };
        shared.lifecycle.advance(Phase::Serving);
        let engine = Engine::start(context, sockets)?;
        let context = BackgroundContext {
            tasks: foundation.tasks.clone(),
            drain: shared.lifecycle.drain(),
            executor: Executor::new(engine.spare_workers()),
        };
        let failures =
            background::start(prepared.background, &context, threads, &foundation.runtime)?;

        announce(&started, prepared.admin.debug);
        let running = Self {
            launch,
            foundation,
            engine,
            failures,
        };
        Ok((running, started))
    }

    /// Serves until the service is told to stop or cannot go on, and then drains.
    pub(super) async fn serve(
        mut self,
        controls: &Controls,
        telemetry: Option<&Telemetry>,
    ) -> Result<()> {
        let (launch, foundation) = (self.launch, self.foundation);
        let stats = &foundation.shared.stats;
        let reloader = Reloader::new(launch, &mut foundation.pools, stats, telemetry);
        let outcome = tokio::select! {
            () = controls.stop.cancelled() => Ok(()),
            Some(error) = self.failures.recv() => Err(error),
            error = foundation.app.death() => Err(error),
            never = reloader.run(&controls.reload) => match never {},
        };
        drain::run(&launch.settings, &self.engine, foundation).await;
        outcome
    }
}

fn announce(started: &Started, debug: Option<SocketAddr>) {
    for (listener, address) in &started.listeners {
        tracing::info!(listener, %address, "listening");
    }
    let [listen, debug_port] = [started.http, debug].map(|port| port.map(tracing::field::display));
    tracing::info!(listen, admin = %started.admin, debug = debug_port, "ready");
}
