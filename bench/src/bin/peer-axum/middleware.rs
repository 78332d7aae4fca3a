//! What a production axum service usually adds, and Bosun has on by default: a request id, a span,
//! a duration histogram, a timeout and a panic guard.
//!
//! It is set up as cheaply as users would: no line is logged for a request, one trace in a hundred
//! is sampled, and no span is exported.

use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{MatchedPath, Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use opentelemetry::metrics::Histogram;
use opentelemetry::trace::TracerProvider;
use opentelemetry::{KeyValue, global};
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::{Sampler, SdkTracerProvider};
use tower::ServiceBuilder;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::request_id::{MakeRequestUuid, PropagateRequestIdLayer, SetRequestIdLayer};
use tower_http::timeout::TimeoutLayer;
use tower_http::trace::{DefaultMakeSpan, TraceLayer};
use tracing::Level;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

pub fn around(app: Router) -> Router {
    let sampler = Sampler::ParentBased(Box::new(Sampler::TraceIdRatioBased(0.01)));
    let traces = SdkTracerProvider::builder().with_sampler(sampler).build();
    tracing_subscriber::registry()
        .with(LevelFilter::INFO)
        .with(tracing_opentelemetry::layer().with_tracer(traces.tracer("peer")))
        .init();
    global::set_tracer_provider(traces);

    let exporter = opentelemetry_stdout::MetricExporter::default();
    let metrics = SdkMeterProvider::builder().with_periodic_exporter(exporter);
    global::set_meter_provider(metrics.build());
    let meter = global::meter("peer");
    let durations = meter.f64_histogram("http.server.request.duration").build();

    let span = DefaultMakeSpan::new().level(Level::INFO);
    let limit = Duration::from_secs(30);
    app.layer(
        ServiceBuilder::new()
            .layer(SetRequestIdLayer::x_request_id(MakeRequestUuid))
            .layer(PropagateRequestIdLayer::x_request_id())
            .layer(TraceLayer::new_for_http().make_span_with(span))
            .layer(from_fn_with_state(durations, record))
            .layer(TimeoutLayer::with_status_code(
                StatusCode::GATEWAY_TIMEOUT,
                limit,
            ))
            .layer(CatchPanicLayer::new()),
    )
}

async fn record(State(durations): State<Histogram<f64>>, request: Request, next: Next) -> Response {
    let started = Instant::now();
    let method = request.method().to_string();
    let route = request.extensions().get::<MatchedPath>();
    let route = route.map_or("", MatchedPath::as_str).to_owned();
    let response = next.run(request).await;
    let status = i64::from(response.status().as_u16());
    let attributes = [
        KeyValue::new("http.request.method", method),
        KeyValue::new("http.route", route),
        KeyValue::new("http.response.status_code", status),
    ];
    durations.record(started.elapsed().as_secs_f64(), &attributes);
    response
}
