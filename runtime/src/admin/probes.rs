//! `/livez` and `/readyz`.

use axum::Router;
use axum::extract::State;
use axum::routing::get;
use bosun_engine::lifecycle::Lifecycle;
use http::StatusCode;

pub(super) fn routes(lifecycle: Lifecycle) -> Router {
    let live = async |State(lifecycle): State<Lifecycle>| verdict(lifecycle.liveness());
    let ready = async |State(lifecycle): State<Lifecycle>| verdict(lifecycle.readiness());
    Router::new()
        .route("/livez", get(live))
        .route("/readyz", get(ready))
        .with_state(lifecycle)
}

fn verdict(health: Result<(), String>) -> (StatusCode, String) {
    match health {
        Ok(()) => (StatusCode::OK, "ok\n".into()),
        Err(why) => (StatusCode::SERVICE_UNAVAILABLE, why + "\n"),
    }
}
