//! The edges of HTTP/1: `Host`, `Expect`, and clients that close their side early.

use axum::{
    Router,
    body::{Body, Bytes},
    extract::DefaultBodyLimit,
    routing::post,
};
use futures_util::StreamExt;
use http_body_util::BodyExt;
use tokio::io::AsyncWriteExt;

use crate::support::{Http1, Lab, in_every_model, serve};

#[tokio::test]
async fn http11_needs_exactly_one_host() {
    let lab = Lab::start(&[]).await;
    for (addr, path) in [(lab.addr, "/json"), (lab.admin, "/livez")] {
        for (rest, status) in [
            ("HTTP/1.1\r\n", 400),
            ("HTTP/1.1\r\nhost: a\r\nHost: b\r\n", 400),
            ("HTTP/1.1\r\nhost: a\r\nhost: a\r\n", 400),
            ("HTTP/1.1\r\nhost: a/b\r\n", 400),
            ("HTTP/1.1\r\nhost: [::1]:80\r\n", 200),
            ("HTTP/1.1\r\nhost:\r\n", 200),
            ("HTTP/1.0\r\n", 200),
        ] {
            let mut client = Http1::connect(addr).await;
            client.send(format!("GET {path} {rest}\r\n")).await.unwrap();
            let reply = client.reply().await.unwrap();
            assert_eq!(reply.status, status, "{path} {rest:?}");
        }
    }
}

#[tokio::test]
async fn a_client_that_expects_100_gets_it_and_any_413_at_its_first_byte() {
    let buffered = || post(async |body: Bytes| body.len().to_string());
    let first_piece = async |body: Body| body.into_data_stream().next().await.unwrap().unwrap();
    let frames = async |body: Body| {
        let collected = body.collect().await.unwrap();
        assert!(collected.trailers().is_none());
    };
    let routes = Router::new()
        .route("/raised", buffered().layer(DefaultBodyLimit::max(8 << 20)))
        .route("/streamed", post(first_piece))
        .route("/frames", post(frames));
    let service = serve(&[], routes).await;
    for (path, length, statuses) in [
        ("/echo", 10_000_000_000_u64, &[100, 413][..]),
        ("/streamed", 10_000_000_000, &[100, 200]),
        ("/frames", 4, &[100, 200]),
        ("/echo", 5_000_000, &[100, 413]),
        ("/raised", 5_000_000, &[100]),
        ("/echo", 4, &[100, 200]),
    ] {
        let mut client = Http1::connect(service.addr()).await;
        let headers = ["expect: 100-continue", &format!("content-length: {length}")];
        client
            .begin(&format!("POST {path}"), &headers)
            .await
            .unwrap();
        for &status in statuses {
            assert_eq!(
                client.reply().await.unwrap().status,
                status,
                "{path} {length}"
            );
            let _ = client.send("ahoy").await;
        }
    }
}

#[test]
fn a_client_that_half_closes_gets_an_answer_that_is_ready() {
    // One model at a time: a client that takes long to close has given up, as far as TCP shows.
    let turn = tokio::sync::Mutex::new(());
    in_every_model(async |model| {
        let _turn = turn.lock().await;
        let lab = model.lab(&[]).await;
        let large = "x".repeat(2_000_000);
        for (addr, request, body, answer) in [
            (lab.admin, "GET /metrics", "", "bosun_ready"),
            (lab.addr, "GET /plaintext", "", "Hello"),
            (lab.addr, "POST /echo", "ahoy", "ahoy"),
            (lab.addr, "POST /echo", &large, &large),
        ] {
            for _ in 0..5 {
                let mut client = Http1::connect(addr).await;
                let length = body.len();
                let head = format!("{request} HTTP/1.1\r\nhost: a\r\ncontent-length: {length}");
                client.send(format!("{head}\r\n\r\n{body}")).await.unwrap();
                client.stream().shutdown().await.unwrap();
                assert!(
                    client.reply().await.unwrap().ok().contains(answer),
                    "{request}"
                );
                client.closed().await;
            }
        }
    });
}
