//! What a service's `/metrics` says about its calls.

use bosun::client::{self, safe};
use bosun::testing;
use tonic::Status;

use super::{Act, Server, check, question};

#[tokio::test]
async fn each_call_is_counted_once_by_its_outcome() {
    let service = testing::start(bosun::service!(), async |_, (): ()| Ok(()))
        .await
        .unwrap();
    let upstream = Server::start();
    let channel = client::grpc(upstream.name()).unwrap();
    upstream.will([
        Act::grpc(Status::not_found("")),
        Act::grpc(Status::unavailable("")),
    ]);
    check(&channel, question()).await.unwrap_err();
    check(&channel, safe(question())).await.unwrap();
    client::http(upstream.name())
        .unwrap()
        .get("/orders/7")
        .send()
        .await
        .unwrap();

    let metrics = service
        .http()
        .get(service.admin_url("/metrics"))
        .send()
        .await
        .unwrap();
    let metrics = metrics.text().await.unwrap();
    let port = format!("server_port=\"{}\"", upstream.address.port());
    let lines = Vec::from_iter(metrics.lines().filter(|line| line.contains(&port)));
    for (name, label) in [
        (
            "rpc_client_call_duration_seconds_count",
            "rpc_status_code=\"OK\"",
        ),
        (
            "rpc_client_call_duration_seconds_count",
            "error_type=\"NOT_FOUND\"",
        ),
        (
            "http_client_request_duration_seconds_count",
            "http_response_status_code=\"200\"",
        ),
        ("bosun_client_retries_total", "server_address=\"127.0.0.1\""),
    ] {
        let is_it =
            |line: &&str| line.starts_with(name) && line.contains(label) && line.ends_with(" 1");
        assert!(
            lines.iter().any(is_it),
            "no {name} with {label} in {lines:#?}"
        );
    }
    assert!(!lines.concat().contains("/orders"));
    service.stop().await.unwrap();
}
