//! What a call takes along from the request that a real service is serving.

use std::time::Duration;

use axum::Router;
use axum::routing::get;

use super::{Server, check, question};
use crate::context::grpc_headers;
use crate::{Result, client, testing};

#[tokio::test]
async fn calls_carry_the_requests_id_trace_and_deadline() {
    const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
    let upstream = Server::start();
    let address = upstream.name();
    let variables = [("BOSUN_REQUEST_TIMEOUT", "25s")];
    let service = testing::start_with(crate::service!(), variables, async move |app, (): ()| {
        let (channel, http) = (client::grpc(&address)?, client::http(&address)?);
        let call_both = async move || -> Result<()> {
            check(&channel, question()).await?;
            http.get("/").send().await?;
            Ok(())
        };
        app.http(Router::new().route("/", get(call_both)));
        Ok(())
    });
    let service = service.await.unwrap();

    let request = service
        .http()
        .get(service.url("/"))
        .header("x-request-id", "order-7")
        .header("traceparent", format!("00-{TRACE}-00f067aa0ba902b7-00"))
        .header("baggage", "tenant=acme");
    assert_eq!(request.send().await.unwrap().status(), 200);

    let seen = upstream.seen();
    for headers in seen.iter().map(|head| &head.headers) {
        assert_eq!(headers["x-request-id"], "order-7");
        assert!(headers["traceparent"].to_str().unwrap().contains(TRACE));
        assert_eq!(headers["baggage"], "tenant=acme");
    }
    let left = |call: usize| grpc_headers::timeout(&seen[call].headers).unwrap();
    assert!(left(1) < left(0) && left(0) < Duration::from_secs(25));
    service.stop().await.unwrap();
}
