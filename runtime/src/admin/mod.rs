//! The admin and debug ports. They run on the main thread, which runs no user code, so they answer
//! when all else is stuck.

mod client;
mod metrics;
mod port;
mod probes;

use std::net::SocketAddr;
use std::sync::Arc;

use bosun_config::{BOSUN_ADMIN_LISTEN, BOSUN_DEBUG_LISTEN, Settings};
use bosun_context::error::Result;
use bosun_engine::net;
use bosun_telemetry::{Metrics, Observed};

pub(crate) use self::client::probe;

/// Where the ports are open.
pub(crate) struct Ports {
    pub(crate) admin: SocketAddr,
    pub(crate) debug: Option<SocketAddr>,
}

/// Serves both ports on the current runtime, for as long as that lasts.
pub(crate) fn open(settings: &Settings, service: Observed) -> Result<Ports> {
    let service = Arc::new(service);
    let (listener, admin) = net::bind_plain(&BOSUN_ADMIN_LISTEN, settings.admin_listen)?;
    let metrics = Metrics::start(Arc::clone(&service));
    let probes = probes::routes(service.lifecycle.clone());
    port::serve(listener, probes.merge(metrics::routes(metrics.clone())))?;

    let bind = |address| net::bind_plain(&BOSUN_DEBUG_LISTEN, address);
    let debug = match settings.debug_listen.map(bind) {
        Some(Ok((listener, address))) => {
            let has_profiler = cfg!(feature = "profiler");
            let routes = bosun_diagnostics::routes(service, metrics, settings, has_profiler);
            port::serve(listener, routes)?;
            Some(address)
        }
        // Nobody asked for this port, and another service on the machine may well have it.
        Some(Err(error)) if !settings.is_set(&BOSUN_DEBUG_LISTEN) => {
            tracing::warn!(%error, "debug pages are off");
            None
        }
        Some(Err(error)) => return Err(error.into()),
        None => None,
    };
    Ok(Ports { admin, debug })
}
