//! A service's life, from its first open port to its last shutdown hook. Runs on the main thread.

use std::net::SocketAddr;
use std::sync::Arc;

use bosun_context::error::Result;
use bosun_engine::lifecycle::{Lifecycle, Phase};
use bosun_engine::net::{Listener, NetContext};
use bosun_engine::stats::Stats;
use bosun_engine::{Engine, EngineContext, EventLoop, Pools, Threads, single_threaded};
use bosun_messaging::Executor;
use bosun_telemetry::{Observed, Telemetry};

use super::app_thread::{AppThread, Setup};
use super::background::{self, BackgroundContext};
use super::endpoints::EndpointBuilder;
use super::pools::PoolHandles;
use super::reload::Reloader;
use super::signals::Controls;
use super::{App, Launch, Tasks, drain, readiness};
use crate::admin::{self, Ports};

/// A service that has begun to serve.
#[derive(Debug)]
pub(crate) struct Started {
    /// `None` if it has no routes.
    pub(crate) http: Option<SocketAddr>,
    /// The named ones.
    pub(crate) listeners: Vec<(String, SocketAddr)>,
    pub(crate) admin: SocketAddr,
}

pub(crate) async fn run(
    launch: Launch,
    setup: Setup,
    telemetry: Option<&Telemetry>,
    controls: Controls,
    on_ready: impl FnOnce(Started),
) -> Result<()> {
    let (settings, plan) = (&launch.settings, &launch.plan);
    announce(&launch);
    #[cfg(feature = "client")]
    let _caller = launch
        .identity
        .register_caller(settings, plan.workers.runtimes());
    let lifecycle = Lifecycle::default();
    let pool_names = plan.pools.iter().map(|pool| pool.name.as_str());
    let listener_names = plan.listeners.iter().map(|one| one.name.as_str());
    let stats = Arc::new(Stats::new(
        plan.workers.threads(),
        pool_names,
        listener_names,
    ));
    let net = NetContext::new(settings, &launch.host, plan, &stats);

    // Before the set-up, so that early clients wait and a slow start answers probes. Only the
    // set-up can tell whether HTTP's port is needed, so a failure to bind that one waits for it.
    let bind = |listener| Listener::bind(listener, settings, Engine::listeners_for(plan));
    let http_port = bind(&settings.listeners[0]);
    let (mut listeners, mut addresses) = (Vec::new(), Vec::new());
    for listener in &settings.listeners[1..] {
        let (sockets, address) = bind(listener)?;
        listeners.push(sockets);
        addresses.push((listener.name.clone(), address));
    }
    let observed = Observed {
        name: launch.identity.name,
        stats: Arc::clone(&stats),
        budget: Arc::clone(&net.budget),
        plan: plan.clone(),
        host: launch.host.clone(),
        lifecycle: lifecycle.clone(),
        tls: launch.tls.is_some(),
    };
    let Ports { admin, debug } = admin::open(settings, observed)?;

    let threads = Threads::new(lifecycle.clone(), Arc::clone(&stats));
    let event_loop = EventLoop::new(single_threaded())?;
    let runtime = event_loop.handle();
    let mut pools = Pools::start(&plan.pools, &stats, threads.clone(), runtime.clone())?;
    let tasks = Tasks::new(plan.max_requests, Arc::clone(&stats));
    let handles = PoolHandles::new(&pools);
    let app = App::new(&launch.identity, settings, handles, &lifecycle, &tasks);
    let builder = EndpointBuilder {
        settings: settings.clone(),
        plan: plan.clone(),
        certificates: launch.tls.clone(),
        net: Arc::clone(&net),
        lifecycle: lifecycle.clone(),
    };
    let mut app = AppThread::start(&threads, event_loop, app, setup, builder)?;

    let outcome = async {
        let Some(prepared) = controls.stop.run_until_cancelled(app.set_up()).await else {
            return Ok(());
        };
        let prepared = prepared?;
        let (mut endpoints, mut http) = (prepared.endpoints.named, None);
        if let Some(endpoint) = prepared.endpoints.http {
            let (sockets, address) = http_port?;
            endpoints.insert(0, endpoint);
            listeners.insert(0, sockets);
            http = Some(address);
        } else {
            drop(http_port);
        }
        let checks = readiness::start(prepared.checks, &lifecycle, &threads, &runtime);
        let Some(()) = controls
            .stop
            .run_until_cancelled(checks)
            .await
            .transpose()?
        else {
            return Ok(());
        };

        let context = EngineContext {
            settings: settings.clone(),
            host: launch.host.clone(),
            plan: plan.clone(),
            endpoints,
            net: Arc::clone(&net),
            lifecycle: lifecycle.clone(),
            stats: Arc::clone(&stats),
            threads: threads.clone(),
        };
        lifecycle.advance(Phase::Serving);
        let engine = Engine::start(context, listeners)?;
        let context = BackgroundContext {
            tasks: tasks.clone(),
            drain: lifecycle.drain(),
            executor: Executor::new(engine.spare_workers()),
        };
        let mut failures = background::start(prepared.background, &context, &threads, &runtime)?;
        for (listener, address) in &addresses {
            tracing::info!(listener, %address, "listening");
        }
        let [listen, debug_port] = [http, debug].map(|port| port.map(tracing::field::display));
        tracing::info!(listen, %admin, debug = debug_port, "ready");
        on_ready(Started {
            http,
            listeners: addresses,
            admin,
        });

        let reloader = Reloader::new(&launch, &mut pools, &stats, telemetry);
        let outcome = tokio::select! {
            () = controls.stop.cancelled() => Ok(()),
            Some(error) = failures.recv() => Err(error),
            error = app.death() => Err(error),
            never = reloader.run(&controls.reload) => match never {},
        };
        drain::run(
            settings,
            &lifecycle,
            &engine,
            &net.connections,
            &pools,
            &tasks,
        )
        .await;
        outcome
    }
    .await;

    lifecycle.advance(Phase::Stopping);
    app.shut_down().await;
    drop(pools);
    threads.stop().await;
    outcome
}

fn announce(Launch { identity, plan, .. }: &Launch) {
    let pools = Vec::from_iter(plan.pools.iter().map(ToString::to_string));
    tracing::info!(
        service = identity.name,
        version = identity.version,
        model = %plan.model,
        io = %plan.backend,
        bosses = plan.bosses,
        workers = %plan.workers,
        pools = pools.join("; "),
        memory_budget = plan.memory_budget,
        max_connections = plan.max_connections,
        "starting"
    );
    for reason in &plan.reasons {
        tracing::info!("{reason}");
    }
}
