//! The first stage: every port is open, and only the admin and debug ports are served.

use std::net::SocketAddr;
use std::sync::Arc;

use bosun_context::error::Result;
use bosun_engine::Engine;
use bosun_engine::net::Listener;
use bosun_telemetry::Observed;

use super::foundation::Shared;
use crate::admin::{self, Ports};
use crate::app::Launch;

pub(super) struct Bound {
    /// Only the set-up can tell whether the service needs its port for HTTP and gRPC. So a failure
    /// to bind that port is kept until the set-up has returned.
    pub(super) http: Result<Port>,
    pub(super) named: Vec<Port>,
    pub(super) admin: Ports,
}

/// An open port that nothing accepts from yet.
pub(super) struct Port {
    pub(super) name: String,
    pub(super) address: SocketAddr,
    pub(super) sockets: Vec<Listener>,
}

impl Bound {
    pub(super) fn open(launch: &Launch, shared: &Shared) -> Result<Self> {
        let (settings, plan) = (&launch.settings, &launch.plan);
        let mut ports = settings.listeners.iter().map(|listener| {
            let count = Engine::listeners_for(plan);
            let (sockets, address) = Listener::bind(listener, settings, count)?;
            Ok(Port {
                name: listener.name.clone(),
                address,
                sockets,
            })
        });
        let observed = Observed {
            name: launch.identity.name,
            stats: Arc::clone(&shared.stats),
            budget: Arc::clone(&shared.net.budget),
            plan: plan.clone(),
            host: launch.host.clone(),
            lifecycle: shared.lifecycle.clone(),
            tls: launch.tls.is_some(),
            sources: launch.identity.register(settings, plan.workers.runtimes()),
        };
        Ok(Self {
            http: ports.next().expect("the first listener is HTTP's"),
            named: ports.collect::<Result<_>>()?,
            admin: admin::open(settings, observed)?,
        })
    }
}
