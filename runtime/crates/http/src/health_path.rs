//! `BOSUN_HEALTH_PATH`, for a load balancer that checks the traffic port.
//!
//! Like gRPC health, this path is outside the service's layers and is never shed. Anyone may reach
//! it, so the response does not name the failing check.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::routing::future::RouteFuture;
use axum::routing::get;
use bosun_context::{RequestContext, Route};
use bosun_engine::lifecycle::Lifecycle;
use http::header::CACHE_CONTROL;
use http::{Request, StatusCode};
use tower::Service;

pub(super) struct HealthPath {
    path: Arc<str>,
    router: Router,
}

impl HealthPath {
    pub(super) fn new(path: &str, lifecycle: Lifecycle) -> Self {
        let check = async move || {
            let (status, text) = match lifecycle.readiness() {
                Ok(()) => (StatusCode::OK, "ok\n"),
                Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
            };
            (status, [(CACHE_CONTROL, "no-store")], text)
        };
        Self {
            path: path.into(),
            router: Router::new().fallback_service(get(check)).with_state(()),
        }
    }

    pub(super) fn matches<B>(&self, request: &Request<B>) -> bool {
        request.uri().path() == &*self.path
    }

    pub(super) fn call<B>(
        &self,
        request: Request<B>,
        context: &RequestContext,
    ) -> RouteFuture<Infallible> {
        context.route.set(Route::Http(Arc::clone(&self.path)));
        self.router.clone().call(request.map(|_| Body::empty()))
    }
}
