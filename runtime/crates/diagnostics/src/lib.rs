//! Shows why a service is slow: with stacks, CPU profiles and a live picture of the threads.
//!
//! [`Stacks`] takes and names stacks for the engine's watchdog and for the panic hook. [`routes`]
//! serves the threads page and the profiles.
//!
//! Those pages show stacks and request ids, so they have a listener of their own, on loopback. The
//! peer's address could not guard the pages: a mesh sidecar delivers remote traffic from loopback too.
//!
//! This crate is a part of `bosun-runtime`, which is the package to depend on: only what that
//! package re-exports is stable. This crate may depend on `bosun-telemetry` and the crates below
//! that.

#![cfg_attr(test, allow(clippy::disallowed_methods))]

mod databases;
mod flame;
mod measurements;
mod profile;
mod report;
mod stack;
mod stalls;
mod tree;
mod verdict;
mod window;

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Json, Router};
use bosun_config::Settings;
use bosun_telemetry::{Metrics, Observed};
use http::StatusCode;
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST};
use http::uri::Authority;

use self::report::{Observer, Report};
pub use self::stack::Stacks;

/// The pages load nothing but their own data.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; \
                      connect-src 'self'; img-src data:";
const NO_PROFILER: &str =
    "this build has no profiler; turn on the `profiler` feature of bosun-runtime\n";

/// The debug port's routes. Without `has_profiler`, `/debug/profile` only says how to turn it on.
pub fn routes(
    service: Arc<Observed>,
    metrics: Metrics,
    settings: &Settings,
    has_profiler: bool,
) -> Router {
    let home = || get(async || Redirect::temporary("/debug/threads"));
    let profile = match has_profiler {
        true => profile::route(service.name, Stacks::new(service.plan.memory_limit)),
        false => get((StatusCode::NOT_IMPLEMENTED, NO_PROFILER)),
    };
    let page = concat!(
        include_str!("threads.html"),
        "<script>\n",
        include_str!("threads.js"),
        "</script>\n"
    );
    Router::new()
        .route("/", home())
        .route("/debug", home())
        .route("/debug/threads", get(Html(page)))
        .route("/debug/threads.json", get(threads))
        .route("/debug/profile", profile)
        .layer(middleware::from_fn(local_only))
        .with_state(Arc::new(Observer::new(service, metrics, settings)))
}

async fn threads(State(observer): State<Arc<Observer>>) -> Result<Json<Report>, StatusCode> {
    let report = observer.report().await;
    report
        .map(Json)
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

/// A web page can reach loopback through the operator's browser, by pointing a name of its own at
/// loopback (DNS rebinding). That name would be in `Host`.
async fn local_only(request: Request, next: Next) -> Response {
    let host = request.headers().get(HOST).and_then(|h| h.to_str().ok());
    if !host.is_some_and(is_local) {
        let remedy = "debug pages answer only to `Host: localhost`; use `kubectl port-forward`\n";
        return (StatusCode::FORBIDDEN, remedy).into_response();
    }
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (CACHE_CONTROL, "no-store"),
    ];
    (headers, next.run(request).await).into_response()
}

fn is_local(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|a: IpAddr| a.is_loopback())
    })
}

#[cfg(test)]
mod tests;
