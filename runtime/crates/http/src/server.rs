//! What all of a service's HTTP connections share, and what those of one worker do.

use std::sync::Arc;

use axum::Router;
use bosun_config::Settings;
use bosun_context::error::Result;
use bosun_engine::lifecycle::Lifecycle;
use bosun_engine::net::Executor;
use bosun_engine::os::clock::Throttle;
use bosun_engine::plan::Plan;
use http::Extensions;

use super::api::{Api, ApiOptions};
use super::grpc::{Grpc, GrpcRoutes};
use super::health_path::HealthPath;
use super::in_flight::InFlightLimit;
use super::routes::Routes;

pub struct Server {
    pub(super) http: Router,
    pub(super) grpc: Grpc,
    pub(super) health: Option<HealthPath>,
    pub(super) api: Api,
    pub(super) settings: Settings,
    pub(super) in_flight: InFlightLimit,
    /// Empty, with room for what Bosun and axum add. A clone is cheaper than growing a map twice.
    pub(super) roomy_extensions: Extensions,
    pub(super) grpc_over_http1: Throttle,
}

/// One worker's part of the server.
pub(super) struct HttpWorker {
    pub(super) server: Arc<Server>,
    pub(super) routes: Routes,
    pub(super) executor: Executor,
    #[cfg(feature = "auth")]
    pub(super) verifier: Option<bosun_auth::Verifier>,
}

impl Server {
    pub fn new(
        http: Router,
        grpc: GrpcRoutes,
        options: ApiOptions,
        settings: Settings,
        plan: &Plan,
        lifecycle: Lifecycle,
    ) -> Result<Self> {
        // Giving the state builds each route and its layers once, for every worker to share.
        let mut http = http.with_state(());
        let grpc = grpc.finish(&http, settings.grpc_reflection, lifecycle.clone())?;
        Ok(Self {
            health: (settings.health_path.as_ref()).map(|path| HealthPath::new(path, lifecycle)),
            api: Api::new(options, &mut http, &grpc)?,
            http,
            grpc,
            in_flight: InFlightLimit::new(plan.max_requests, plan.workers.threads()),
            roomy_extensions: roomy_extensions(),
            grpc_over_http1: Throttle::default(),
            settings,
        })
    }
}

/// `Extensions` has no `with_capacity`, but clearing one keeps its table.
fn roomy_extensions() -> Extensions {
    let mut extensions = Extensions::new();
    extensions.insert(0_u8);
    extensions.insert(0_u16);
    extensions.insert(0_u32);
    extensions.insert(0_u64);
    extensions.clear();
    extensions
}
