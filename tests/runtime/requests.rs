//! What every HTTP request gets: an id, the panic guard, its peer's address, the user's layers.

use std::{collections::HashSet, io};

use axum::{Router, body::Body, http::HeaderValue, middleware, response::Response, routing::get};
use futures_util::stream;

use crate::support::{self, Http1, Http2, Lab, in_every_model, serve, start};

#[tokio::test]
async fn every_response_has_an_id_and_a_callers_own_is_kept() {
    let lab = Lab::start(&[]).await;
    let (mut http1, http2) = (lab.http1().await, lab.http2().await);
    let mut ids = HashSet::new();
    for path in ["/json", "/json", "/missing", "/panic"] {
        for reply in [http1.get(path).await, http2.get(path).await] {
            assert!(ids.insert(reply.header("x-request-id").unwrap().to_owned()));
        }
    }
    let reply = http1.post("/echo", &["x-request-id: mine"], b"").await;
    assert_eq!(reply.header("x-request-id"), Some("mine"));
}

#[test]
fn a_panic_is_a_500_with_a_log_line_and_the_connection_lives_on() {
    in_every_model(async |model| {
        let lab = model.lab(&[]).await;
        let (mut http1, http2) = (lab.http1().await, lab.http2().await);
        for reply in [http1.get("/panic").await, http2.get("/panic").await] {
            reply.problem(500);
            let id = reply.header("x-request-id").unwrap();
            lab.logged_where(|line| line["request_id"] == id && line["level"] == "ERROR")
                .await;
        }
        http1.get("/json").await.ok();
        http2.get("/json").await.ok();
        assert_eq!(lab.probe("/livez").await, 200);
    });
}

#[test]
fn a_panic_in_a_streamed_body_cuts_that_response_alone() {
    in_every_model(async |model| {
        let part = async || -> io::Result<String> { panic!("half-way") };
        let broken = async move || Body::from_stream(stream::once(part()));
        let routes = Router::new().route("/broken", get(broken));
        let service = serve(&model.vars(&[]), routes).await;
        let mut http1 = Http1::connect(service.addr()).await;
        assert!(http1.try_get("/broken").await.is_err());

        let http2 = Http2::connect(service.addr()).await;
        let (response, _) = http2.begin("GET /broken", &[]).await;
        assert!(Http2::reply(response).await.is_err());
        http2.get("/json").await.ok();
    });
}

#[test]
fn pipelined_requests_are_answered_in_order() {
    in_every_model(async |model| {
        let lab = model.lab(&[]).await;
        let mut client = lab.ask("/sleep?ms=50").await;
        for request in ["GET /plaintext", "GET /json"] {
            client.begin(request, &[]).await.unwrap();
        }
        client.reply().await.unwrap().ok();
        assert_eq!(client.reply().await.unwrap().ok(), "Hello, World!");
        assert!(client.reply().await.unwrap().json().is_object());
    });
}

#[tokio::test]
async fn routers_are_merged_with_their_own_layers_and_fallback() {
    async fn stamp(mut response: Response) -> Response {
        let value = HeaderValue::from_static("yes");
        response.headers_mut().insert("x-stamped", value);
        response
    }
    let service = start(&[], |app| {
        let stamped = Router::new().route("/stamped", get(async || ()));
        app.http(stamped.route_layer(middleware::map_response(stamp)));
        app.http(Router::new().fallback(async || "the fallback"));
    })
    .await;
    let get = |path| support::get(service.addr(), path);
    assert_eq!(get("/stamped").await.header("x-stamped"), Some("yes"));
    assert_eq!(get("/json").await.header("x-stamped"), None);
    assert_eq!(get("/elsewhere").await.ok(), "the fallback");

    // gRPC is told by its content type, so the fallback does not take it.
    let mut grpc = lab::proto::lab_client::LabClient::new(service.grpc());
    grpc.echo(support::message("", 0)).await.unwrap();
}

#[tokio::test]
async fn head_and_http_1_0_requests_are_served() {
    let lab = Lab::start(&[]).await;
    let mut client = lab.http1().await;
    client.begin("HEAD /plaintext", &[]).await.unwrap();
    let head = client.head().await.unwrap();
    assert_eq!(head.header("content-length"), Some("13"));

    let (response, _) = lab.http2().await.begin("HEAD /panic", &[]).await;
    let own_answer = Http2::reply(response).await.unwrap();
    assert_eq!((own_answer.status, own_answer.text()), (500, ""));

    // Shorter than HTTP/2's preface, so telling the protocols apart must not wait for more.
    let mut client = lab.http1().await;
    client.send("GET /json HTTP/1.0\r\n\r\n").await.unwrap();
    client.reply().await.unwrap().ok();
    client.closed().await;
}
