//! The same handlers behave alike in every thread model and I/O back end.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
    thread,
};

use axum::{Router, routing::get};
use futures_util::{future::join_all, stream};
use lab::proto::lab_client::LabClient;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::OnceCell,
};
use tonic::transport::Channel;

use crate::support::{
    self, Chat, Counter, Frame, Frames, Http1, Http2, Lab, Signal, Tls, WebSocket, channel,
    connect, in_every_model, message, soon, start,
};

/// Bytes whose period is no buffer's size, so a lost or repeated piece shows.
fn large_body() -> Vec<u8> {
    let period: Vec<u8> = (0..251).collect();
    period.repeat(12_000)
}

async fn check_http1(stream: impl AsyncRead + AsyncWrite + Unpin) {
    let mut client = Http1::over(stream);
    assert_eq!(client.get("/plaintext").await.ok(), "Hello, World!");
    assert_eq!(client.get("/json").await.json()["message"], "Hello, World!");
    client.get("/sleep?ms=5").await.ok();
    let body = large_body();
    assert!(client.post("/echo", &[], &body).await.body == body);

    let chunked = ["transfer-encoding: chunked", "expect: 100-continue"];
    client.begin("POST /echo", &chunked).await.unwrap();
    assert_eq!(client.head().await.unwrap().status, 100);
    let chunks = "2\r\nab\r\n1\r\nc\r\n0\r\n\r\n";
    client.send(chunks).await.unwrap();
    assert_eq!(client.reply().await.unwrap().ok(), "abc");

    let mut events = client.open("/stream").await;
    for _ in 0..2 {
        let event = String::from_utf8(events.chunk().await.unwrap()).unwrap();
        assert!(event.contains("data:"), "{event:?}");
    }
}

async fn check_http2(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
    let client = Http2::over(stream).await;
    let (events, _) = client.begin("GET /stream", &[]).await;
    let mut events = soon(events).await.unwrap();
    assert_eq!(events.headers()["content-type"], "text/event-stream");
    soon(events.body_mut().data()).await.unwrap().unwrap();

    let echo = async |n: u32| {
        let text = n.to_string();
        assert_eq!(client.post("/echo", &[], text.as_bytes()).await.ok(), text);
    };
    join_all((0..32).map(echo)).await;
    let body = large_body();
    assert!(client.post("/echo", &[], &body).await.body == body);
}

async fn check_websocket(stream: impl AsyncRead + AsyncWrite + Unpin) {
    let mut socket = WebSocket::over(stream).await;
    socket.assert_echoes("ahoy").await;
    socket.assert_echoes(&"0123456".repeat(30_000)).await;
    socket.0.close(None).await.unwrap();
}

async fn check_grpc(channel: Channel) {
    let mut client = LabClient::new(channel);
    let echo = soon(client.echo(message("one", 1))).await.unwrap();
    assert_eq!(echo.into_inner(), message("one", 1));
    soon(client.block(message("", 1))).await.unwrap();

    let repeats = soon(client.repeat(message("again", 5))).await;
    let mut repeats = repeats.unwrap().into_inner();
    for _ in 0..3 {
        let repeat = soon(repeats.message()).await.unwrap();
        assert_eq!(repeat.unwrap().text, "again");
    }

    let parts = stream::iter(["a", "b", "c"].map(|text| message(text, 0)));
    let joined = soon(client.collect(parts)).await.unwrap().into_inner().text;
    assert_eq!(joined.replace(|c: char| !c.is_alphabetic(), ""), "abc");

    let mut chat = Chat::open(&mut client).await;
    chat.assert_echoes("ping").await;
    chat.assert_echoes("pong").await;
    chat.assert_ends().await;
}

#[test]
fn every_protocol_in_the_clear() {
    in_every_model(async |model| {
        let mut lab = model.lab(&[]).await;
        check_http1(connect(lab.addr).await).await;
        check_http2(connect(lab.addr).await).await;
        check_websocket(connect(lab.addr).await).await;
        check_grpc(channel(lab.addr).await).await;
        assert_eq!(lab.stop().await["cut_connections"], 0);
    });
}

#[test]
fn every_protocol_over_tls() {
    let tls = Tls::new();
    in_every_model(async |model| {
        let mut lab = model.lab(&tls.vars(&[])).await;
        let connect = async |protocol| tls.connect(lab.addr, &[protocol], None).await.unwrap();
        check_http1(connect("http/1.1").await).await;
        check_http2(connect("h2").await).await;
        check_websocket(connect("http/1.1").await).await;
        check_grpc(tls.channel(lab.addr, None).await).await;
        assert_eq!(lab.stop().await["cut_connections"], 0);
    });
}

/// A browser then opens an HTTP/1.1 connection for its WebSocket.
#[tokio::test]
async fn extended_connect_is_not_advertised() {
    let lab = crate::support::Lab::start(&[]).await;
    let mut client = Frames::connect(lab.addr).await;
    let settings = client.until(|frame| frame.kind == Frame::SETTINGS).await;
    assert!(settings.payload.chunks(6).all(|entry| entry[..2] != [0, 8]));
}

#[test]
fn the_planned_threads_accept_handle_and_run_the_job() {
    in_every_model(async |model| {
        let acceptors = Arc::new(Mutex::new(Vec::new()));
        let seen = Arc::clone(&acceptors);
        let service = start(&model.vars(&[]), |app| {
            app.admit(move |_: SocketAddr| {
                let name = thread::current().name().unwrap().to_owned();
                seen.lock().unwrap().push(name);
                async { true }
            });
        })
        .await;
        let mut clients = Vec::new();
        let mut handlers = Vec::new();
        // The kernel spreads connections by hash: all 24 meet on one socket once in 2^23 runs.
        for _ in 0..24 {
            let mut client = Http1::connect(service.addr()).await;
            let whoami = client.get("/whoami").await.json();
            let peer = client.stream().local_addr().unwrap();
            assert_eq!(whoami["peer"], peer.to_string());

            let acceptor = acceptors.lock().unwrap().pop().unwrap();
            let [handler, job] = ["handler", "business"].map(|key| whoami[key].as_str().unwrap());
            let own_thread = model.name == "thread-per-connection";
            let group = if own_thread { "conn-" } else { "worker-" };
            assert!(handler.starts_with(group), "{whoami}");
            if model.has_boss() {
                assert!(acceptor.starts_with("boss-"), "{acceptor}");
            } else {
                assert_eq!(acceptor, handler);
            }
            if model.is_inline() {
                assert_eq!(job, handler);
            } else {
                assert!(job.starts_with("business-"), "{whoami}");
            }
            if model.name != "work-stealing" {
                assert_eq!(client.handler().await, handler);
            }
            handlers.push(handler.to_owned());
            clients.push(client);
        }
        handlers.sort();
        handlers.dedup();
        let expected = match model.name {
            "single" | "pooled" => 1..=1,
            "thread-per-connection" => 24..=24,
            "work-stealing" => 1..=2,
            _ => 2..=2,
        };
        assert!(expected.contains(&handlers.len()), "{handlers:?}");
    });
}

#[test]
fn a_drain_finishes_what_is_in_flight() {
    in_every_model(async |model| {
        let mut lab = model.fixture(&[]).await;
        let mut http1 = lab.ask("/handler/1000").await;
        let (http2, _) = lab.http2().await.begin("GET /handler/1000", &[]).await;
        support::eventually(async || lab.lines("work started").len() == 2).await;
        lab.signal(Signal::TERM);
        http1.reply().await.unwrap().ok();
        Http2::reply(http2).await.unwrap().ok();
        assert_eq!(lab.stopped().await["cut_connections"], 0);
    });
}

/// The socket is opened by a handler, so it lives on that handler's runtime.
#[test]
fn an_outbound_connection_outlives_the_inbound_one_and_serves_the_hooks() {
    in_every_model(async |model| {
        let upstream = Lab::start(&[("BOSUN_MODEL", "single")]).await;
        let (addr, shared) = (upstream.addr, Arc::new(OnceCell::new()));
        let call = async move || {
            // This client cannot reconnect, so an answer proves that the first socket lives.
            let client: &Http2 = shared.get_or_init(|| Http2::connect(addr)).await;
            client.get("/plaintext").await.ok().to_owned()
        };
        let hook_calls = Counter::default();
        let counted = hook_calls.clone();
        let service = start(&model.vars(&[]), |app| {
            app.http(Router::new().route("/relay", get(call.clone())));
            app.on_shutdown("goodbye", async move {
                call().await;
                counted.add();
                Ok(())
            });
        })
        .await;
        for _ in 0..4 {
            let mut client = Http1::connect(service.addr()).await;
            let last = ["connection: close"];
            client.begin("GET /relay", &last).await.unwrap();
            assert_eq!(client.reply().await.unwrap().ok(), "Hello, World!");
            client.closed().await;
        }
        service.stop().await.unwrap();
        assert_eq!(hook_calls.count(), 1);
    });
}
