//! What a call takes along from the request that a real service is serving.

use std::time::Duration;

use axum::Router;
use axum::routing::get;
use bosun::client::Upstream;
use bosun::{Context, Result, testing};
use bosun_context::grpc_headers;
use http::HeaderMap;

use super::{Server, check, question};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const SPAN: &str = "00f067aa0ba902b7";
/// W3C allows all three keys, and OpenTelemetry's type only the first.
const STATE: &str = "plain=1,tenant@fourteen-chars=2,a@b@c=3";

/// The headers of a gRPC and an HTTP call, made from a task that `carry` gives a context.
async fn calls(options: fn(Upstream) -> Upstream, carry: fn() -> Context) -> Vec<HeaderMap> {
    let server = Server::start();
    let upstream = options(Upstream::new(server.name()));
    let variables = [
        ("BOSUN_REQUEST_TIMEOUT", "25s"),
        ("BOSUN_FORWARD_HEADERS", "X-Tenant-Id, x-role, x-absent"),
    ];
    let service = testing::start_with(bosun::service!(), variables, async move |app, (): ()| {
        let (channel, http) = (upstream.clone().grpc()?, upstream.http()?);
        let call_both = move || async move {
            check(&channel, question()).await?;
            http.get("/").header("x-role", "own").send().await?;
            Result::<()>::Ok(())
        };
        let handler = move || async move { tokio::spawn(carry().scope(call_both())).await? };
        app.http(Router::new().route("/", get(handler)));
        Ok(())
    });
    let service = service.await.unwrap();
    let request = (service.http().get(service.url("/")))
        .header("x-request-id", "order-7")
        .header("traceparent", format!("00-{TRACE}-{SPAN}-00"))
        .header("tracestate", STATE)
        .header("baggage", "tenant=acme")
        .header("x-tenant-id", "acme")
        .header("x-role", "buyer")
        .header("x-role", "seller")
        .header("cookie", "private");
    assert_eq!(request.send().await.unwrap().status(), 200);
    service.stop().await.unwrap();
    let seen = Vec::from_iter(server.seen().into_iter().map(|head| head.headers));
    assert_eq!(seen.len(), 2);
    seen
}

#[tokio::test]
async fn calls_carry_the_requests_id_trace_deadline_and_named_headers() {
    let seen = calls(|upstream| upstream, Context::current).await;
    for headers in &seen {
        let version = env!("CARGO_PKG_VERSION");
        assert_eq!(
            headers["user-agent"],
            format!("bosun-client/{version} bosun/{version}")
        );
        assert_eq!(headers["x-request-id"], "order-7");
        assert_eq!(headers["traceparent"], format!("00-{TRACE}-{SPAN}-00"));
        assert_eq!(headers["tracestate"], STATE);
        assert_eq!(headers["baggage"], "tenant=acme");
        assert_eq!(headers["x-tenant-id"], "acme");
        assert!(!headers.contains_key("cookie") && !headers.contains_key("x-absent"));
    }
    let roles = |call: usize| Vec::from_iter(seen[call].get_all("x-role"));
    assert!(roles(0) == ["buyer", "seller"] && roles(1) == ["own"]);
    let left = |call: usize| grpc_headers::timeout(&seen[call]).unwrap();
    assert!(left(1) < left(0) && left(0) < Duration::from_secs(25));
}

#[tokio::test]
async fn a_third_party_gets_no_baggage_and_no_forwarded_header() {
    for headers in calls(|upstream| upstream.internal(false), Context::current).await {
        assert!(!headers.contains_key("baggage") && !headers.contains_key("x-tenant-id"));
        assert!(headers["traceparent"].to_str().unwrap().contains(TRACE));
    }
}

#[tokio::test]
async fn work_that_outlasts_the_request_keeps_all_but_the_deadline() {
    let seen = calls(
        |upstream| upstream,
        || Context::current().without_deadline(),
    )
    .await;
    assert!(seen[0]["x-request-id"] == "order-7" && seen[0]["x-tenant-id"] == "acme");
    assert_eq!(grpc_headers::timeout(&seen[0]), None);
}
