//! `/metrics`.

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use bosun_telemetry::Metrics;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use tokio::sync::Mutex;

pub(super) fn routes(metrics: Metrics) -> Router {
    let metrics = Arc::new(Mutex::new(metrics));
    let scrape = async move || {
        // Users' instruments have callbacks, which must not hold up the probes. The lock keeps
        // one that hangs to one thread.
        let metrics = metrics.lock_owned().await;
        let text = tokio::task::spawn_blocking(move || metrics.to_prometheus()).await;
        let kind = [(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
        text.map(|text| (kind, text))
            .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    Router::new().route("/metrics", get(scrape))
}
