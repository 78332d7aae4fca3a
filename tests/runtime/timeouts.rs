//! Silent, dripping and non-reading peers are let go; healthy long work is not.

use std::{convert::Infallible, time::Instant};

use axum::{Router, body::Body, routing::get};
use bosun::RequestTimeout;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio::{io::AsyncReadExt, time::sleep};

use crate::support::{
    self, Chat, Counter, Frame, Frames, GRPC, Http1, Http2, WebSocket, framed, in_every_model,
    message, ms, serve, soon,
};

/// The limit under test. The others stay longer than a test waits.
const SHORT: &str = "1s";
const LONG: &str = "2m";

/// Runs `peer`, which ends when the server lets it go: not before [`SHORT`] is over.
async fn let_go(case: &str, peer: impl Future<Output = ()>) {
    let started = Instant::now();
    peer.await;
    assert!(started.elapsed() >= ms(950), "{case} was let go early");
}

#[test]
fn silent_and_dripping_peers_get_the_header_timeout() {
    in_every_model(async |model| {
        let vars = [("BOSUN_HEADER_TIMEOUT", SHORT), ("BOSUN_IO_TIMEOUT", LONG)];
        let lab = model.lab(&vars).await;
        let falls_silent = async |bytes: &str| {
            let mut client = lab.http1().await;
            client.send(bytes).await.unwrap();
            client.closed().await;
        };
        let drips = async |requests_before| {
            let mut client = lab.http1().await;
            for _ in 0..requests_before {
                client.get("/json").await.ok();
            }
            client.send("GET / HTTP/1.1\r\nx-drip: ").await.unwrap();
            while client.send("a").await.is_ok() {
                sleep(ms(100)).await;
            }
        };
        let leaves_http2_headers_open = async {
            let mut client = Frames::connect(lab.addr).await;
            client.get(1, "/json").await.unwrap();
            client.until(|frame| frame.ends(1)).await;
            let head = Frames::head("GET", "/json");
            client.send(Frame::HEADERS, 0, 3, &head).await.unwrap();
            // Nothing else may be sent inside a header block, so nothing is acknowledged.
            while client.read().await.is_ok() {}
        };
        tokio::join!(
            let_go("silence", falls_silent("")),
            let_go("half a request line", falls_silent("GET /js")),
            let_go("half a preface", falls_silent(&Frames::PREFACE[..10])),
            let_go("a preface alone", falls_silent(Frames::PREFACE)),
            let_go("a dripping first request", soon(drips(0))),
            let_go("a dripping later request", soon(drips(1))),
            let_go("an open header block", leaves_http2_headers_open),
        );
    });
}

#[test]
fn a_connection_between_requests_gets_the_idle_timeout_instead() {
    in_every_model(async |model| {
        let vars = [
            ("BOSUN_HEADER_TIMEOUT", SHORT),
            ("BOSUN_IDLE_TIMEOUT", "2s"),
        ];
        let lab = model.lab(&vars).await;
        let started = Instant::now();
        let http1 = async {
            let mut client = lab.http1().await;
            client.get("/json").await.ok();
            client.closed().await;
            started.elapsed()
        };
        let http2 = async {
            let mut client = Frames::connect(lab.addr).await;
            client.get(1, "/json").await.unwrap();
            client.until(|frame| frame.kind == Frame::GOAWAY).await;
            let idle = started.elapsed();
            client.closed().await;
            idle
        };
        let (http1, http2) = tokio::join!(http1, http2);
        assert!(http1.min(http2) >= ms(1950), "{http1:?}, {http2:?}");
    });
}

#[test]
fn a_stalled_upload_is_a_408() {
    in_every_model(async |model| {
        let vars = [("BOSUN_IO_TIMEOUT", SHORT), ("BOSUN_REQUEST_TIMEOUT", LONG)];
        let lab = model.lab(&vars).await;
        let http1 = async {
            let mut client = lab.http1().await;
            let length = ["content-length: 10"];
            client.begin("POST /echo", &length).await.unwrap();
            client.send("half").await.unwrap();
            client.reply().await.unwrap().problem(408);
            client.closed().await;
        };
        let http2 = async {
            let client = lab.http2().await;
            let (response, mut upload) = client.begin("POST /echo", &[]).await;
            upload.send_data("half".into(), false).unwrap();
            Http2::reply(response).await.unwrap().problem(408);
            client.get("/json").await.ok();
        };
        tokio::join!(let_go("HTTP/1", http1), let_go("HTTP/2", http2));
    });
}

/// A download without end, which counts when the server gives it up.
fn download(given_up: &Counter) -> Router {
    static PIECE: [u8; 16_384] = [0; 16_384];
    let given_up = given_up.clone();
    let endless = async move || {
        let guard = given_up.on_drop();
        Body::from_stream(stream::repeat_with(move || {
            let _ = &guard;
            Ok::<_, Infallible>(Bytes::from_static(&PIECE))
        }))
    };
    Router::new().route("/download", get(endless))
}

#[test]
fn a_peer_that_does_not_read_is_let_go() {
    in_every_model(async |model| {
        let given_up = Counter::default();
        let vars = [("BOSUN_IO_TIMEOUT", SHORT), ("BOSUN_SEND_BUFFER", "64KiB")];
        let service = serve(&model.vars(&vars), download(&given_up)).await;
        let addr = service.addr();
        let started = Instant::now();

        let _http1 = Http1::connect(addr).await.open("/download").await;
        let mut socket_unread = Frames::connect(addr).await;
        socket_unread.get(1, "/download").await.unwrap();
        // This one answers pings, and grants no more credit.
        let http2 = Http2::connect(addr).await;
        let _stream_unread = http2.begin("GET /download", &[]).await;

        given_up.reached(1).await;
        assert!(started.elapsed() >= ms(950));
        given_up.reached(3).await;
    });
}

#[test]
fn pings_find_a_dead_peer_behind_an_open_grpc_stream() {
    in_every_model(async |model| {
        let lab = model.lab(&[("BOSUN_IO_TIMEOUT", SHORT)]).await;
        let mut client = Frames::connect(lab.addr).await;
        let head = [
            Frames::head("POST", "/lab.v1.Lab/Chat"),
            Frames::fields(&[GRPC]),
        ];
        let (head, hello) = (head.concat(), framed("hello", 0));
        let opened = client.send(Frame::HEADERS, Frame::END_HEADERS, 1, &head);
        opened.await.unwrap();
        client.send(Frame::DATA, 0, 1, &hello).await.unwrap();
        client.until(|frame| frame.kind == Frame::DATA).await;
        soon(async { while client.read().await.is_ok() {} }).await;
    });
}

const ALL_SHORT: [(&str, &str); 4] = [
    ("BOSUN_HEADER_TIMEOUT", "2s"),
    ("BOSUN_IO_TIMEOUT", "2s"),
    ("BOSUN_IDLE_TIMEOUT", "2s"),
    ("BOSUN_REQUEST_TIMEOUT", "2s"),
];

/// Longer than two of [`ALL_SHORT`] in a row.
const WHILE_MS: u64 = 4500;

#[test]
fn slow_transfers_that_progress_outlast_every_timeout() {
    const STEPS: usize = WHILE_MS as usize / 100;
    in_every_model(async |model| {
        let given_up = Counter::default();
        let vars = [&ALL_SHORT[..], &[("BOSUN_SEND_BUFFER", "64KiB")]].concat();
        let service = serve(&model.vars(&vars), download(&given_up)).await;
        let addr = service.addr();
        let upload1 = async {
            let mut client = Http1::connect(addr).await;
            let length = format!("content-length: {STEPS}");
            client.begin("POST /echo", &[&length]).await.unwrap();
            for _ in 0..STEPS {
                sleep(ms(100)).await;
                client.send("a").await.unwrap();
            }
            assert_eq!(client.reply().await.unwrap().ok().len(), STEPS);
        };
        let upload2 = async {
            let client = Http2::connect(addr).await;
            let (response, mut upload) = client.begin("POST /echo", &[]).await;
            for step in 1..=STEPS {
                sleep(ms(100)).await;
                upload.send_data("a".into(), step == STEPS).unwrap();
            }
            assert_eq!(Http2::reply(response).await.unwrap().ok().len(), STEPS);
        };
        let download1 = async {
            let mut client = Http1::connect(addr).await.open("/download").await;
            let mut piece = vec![0; 64 * 1024];
            for _ in 0..STEPS {
                sleep(ms(100)).await;
                soon(client.stream().read_exact(&mut piece)).await.unwrap();
            }
            client
        };
        let download2 = async {
            let client = Http2::connect(addr).await;
            let (response, _) = client.begin("GET /download", &[]).await;
            let mut body = soon(response).await.unwrap().into_body();
            for _ in 0..STEPS {
                sleep(ms(100)).await;
                let piece = soon(body.data()).await.unwrap().unwrap();
                body.flow_control().release_capacity(piece.len()).unwrap();
            }
            body
        };
        let _still_open = tokio::join!(upload1, upload2, download1, download2);
        assert_eq!(given_up.count(), 0);
    });
}

#[test]
fn quiet_streams_and_patient_routes_outlast_every_timeout() {
    in_every_model(async |model| {
        let late = async || {
            sleep(ms(WHILE_MS)).await;
            "at last"
        };
        let quiet = async move || Body::from_stream(stream::once(late()).map(Ok::<_, Infallible>));
        let routes = Router::new()
            .route("/quiet", get(quiet))
            .route("/unlimited", get(late).layer(RequestTimeout::none()))
            .route(
                "/patient",
                get(late).layer(RequestTimeout::after(ms(60_000))),
            );
        let service = serve(&model.vars(&ALL_SHORT), routes).await;
        let addr = service.addr();
        let over_http = async |path| {
            let http2 = Http2::connect(addr).await;
            let (one, two) = tokio::join!(support::get(addr, path), http2.get(path));
            assert_eq!([one.ok(), two.ok()], ["at last"; 2], "{path}");
        };
        let grpc = async || lab::proto::lab_client::LabClient::new(support::channel(addr).await);
        let unary = async {
            let call = message("", WHILE_MS as u32);
            soon(grpc().await.sleep(call)).await.unwrap();
        };
        let mut chat = Chat::open(&mut grpc().await).await;
        let mut socket = WebSocket::connect(addr).await;
        tokio::join!(
            over_http("/quiet"),
            over_http("/unlimited"),
            over_http("/patient"),
            unary,
        );
        chat.assert_echoes("still here").await;
        socket.assert_echoes("still here").await;
    });
}

#[test]
fn a_slow_handler_is_a_504_and_is_dropped() {
    in_every_model(async |model| {
        let dropped = Counter::default();
        let counted = dropped.clone();
        let never = async move |_: Bytes| {
            let _guard = counted.on_drop();
            std::future::pending::<()>().await;
        };
        let routes = Router::new().route("/never", axum::routing::any(never));
        let service = serve(&model.vars(&[("BOSUN_REQUEST_TIMEOUT", SHORT)]), routes).await;
        let mut http1 = Http1::connect(service.addr()).await;
        let mut uploader = Http1::connect(service.addr()).await;
        let http2 = Http2::connect(service.addr()).await;
        tokio::join!(
            let_go("HTTP/1", async {
                http1.get("/never").await.problem(504);
            }),
            let_go("HTTP/2", async {
                http2.get("/never").await.problem(504);
            }),
            let_go("a finished upload", async {
                uploader.post("/never", &[], b"all").await.problem(504);
            }),
        );
        dropped.reached(3).await;
        http1.get("/json").await.ok();
    });
}
