//! Turns what a set-up registered into the engine's endpoints. Runs on the `app` thread, since
//! building a router runs the user's layers.

use std::sync::Arc;

use axum::Router;
use bosun_config::Settings;
use bosun_context::error::{Error, Result};
use bosun_engine::Endpoint;
use bosun_engine::lifecycle::Lifecycle;
use bosun_engine::net::{
    Admission, AdmissionRules, Certificates, Hook, NetContext, Protocol, TlsServer,
};
use bosun_engine::plan::Plan;
use bosun_http::Server;
use bosun_tcp::{ConnectionHandler, TcpProtocol};

use super::parts::{Parts, TlsSocket};

/// What a set-up registers for its listeners.
#[derive(Default)]
pub(super) struct Registered {
    /// Whether there is any HTTP router or gRPC service.
    pub(super) has_routes: bool,
    pub(super) http: Router,
    pub(super) parts: Parts,
    pub(super) handlers: Vec<(String, ConnectionHandler)>,
    pub(super) admission: Vec<Hook>,
}

pub(super) struct Endpoints {
    /// `None` if there is nothing to serve there.
    pub(super) http: Option<Endpoint>,
    /// One for each of the named listeners, in their order.
    pub(super) named: Vec<Endpoint>,
}

/// What endpoints are made from, besides what the set-up registered.
pub(super) struct EndpointBuilder {
    pub(super) settings: Settings,
    pub(super) plan: Plan,
    pub(super) certificates: Option<Arc<Certificates>>,
    pub(super) net: Arc<NetContext>,
    pub(super) lifecycle: Lifecycle,
}

impl EndpointBuilder {
    pub(super) fn build(self, mut registered: Registered) -> Result<Endpoints> {
        let settings = &self.settings;
        let rules = AdmissionRules::new(settings, registered.admission);
        let endpoint = |index: usize, alpn, protocol: Arc<dyn Protocol>| {
            let listener = &settings.listeners[index];
            let certificates = self.certificates.clone().filter(|_| listener.tls);
            Endpoint {
                admission: Arc::new(Admission {
                    rules: Arc::clone(&rules),
                    tls: certificates
                        .map(|certificates| TlsServer::new::<TlsSocket>(certificates, alpn)),
                    net: self.net.for_listener(index, listener.idle_timeout),
                }),
                protocol,
            }
        };

        let (plan, lifecycle) = (&self.plan, &self.lifecycle);
        let api = (registered.parts).assemble(registered.http, settings, plan, lifecycle)?;
        let server = Server::new(api, settings.clone(), plan, lifecycle.clone());
        let is_wanted = registered.has_routes || settings.health_path.is_some();
        let http = is_wanted.then(|| endpoint(0, bosun_http::ALPN, Arc::new(server)));
        let mut named = Vec::new();
        for (index, listener) in settings.listeners.iter().enumerate().skip(1) {
            let name = &listener.name;
            let position = registered.handlers.iter().position(|(n, _)| n == name);
            let position = position.ok_or_else(|| {
                Error::internal(format!(
                    "nothing serves the listener {name:?}; call `app.listen({name:?}, handler)`"
                ))
            })?;
            let (_, handler) = registered.handlers.swap_remove(position);
            let protocol = TcpProtocol::new(name, handler, settings.access_log);
            named.push(endpoint(index, &[], Arc::new(protocol)));
        }
        Ok(Endpoints { http, named })
    }
}
