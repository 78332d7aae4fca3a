//! What honest HTTP/2 and gRPC clients do to a connection, and what a dishonest one cannot.

use axum::{Router, http::HeaderMap, routing::get};
use futures_util::future::join_all;
use lab::proto::lab_client::LabClient;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::sleep,
};

use crate::support::{
    Frame, Frames, GRPC, Http2, Lab, connect, eventually, framed, grpcio, in_every_model,
    in_models, message, ms, serve, soon,
};

const HTTP: &str = "http_server_request_duration_seconds_count";
const RPC: &str = "rpc_server_call_duration_seconds_count";

/// Runs one of `streams.py`'s scenarios on each back end.
fn with_grpcio(scenario: &str) {
    in_models(
        |model| model.name == "boss-worker",
        async |model| grpcio(&model.lab(&[]).await, scenario),
    );
}

#[test]
fn after_a_pause_only_the_expired_calls_fail() {
    with_grpcio("pause");
}

#[test]
fn stuck_streams_do_not_starve_their_neighbours() {
    with_grpcio("stuck_streams");
}

#[test]
fn thousands_of_small_messages_all_arrive() {
    with_grpcio("small_messages");
}

#[test]
fn a_call_does_not_wait_behind_a_thousand_streams() {
    with_grpcio("many_streams");
}

fn call_head(path: &str, more: &[(&str, &str)]) -> Vec<u8> {
    let fields = [&[GRPC], more].concat();
    [Frames::head("POST", path), Frames::fields(&fields)].concat()
}

#[test]
fn small_frames_in_one_write_all_arrive() {
    in_every_model(async |model| {
        let lab = model.lab(&[]).await;
        let mut client = Frames::connect(lab.addr).await;
        let head = call_head("/lab.v1.Lab/Collect", &[]);
        let part = Frames::encode(Frame::DATA, 0, 1, &framed("0123456789", 0));
        // As many as fit the windows that a client may assume.
        let burst = [
            Frames::encode(Frame::HEADERS, Frame::END_HEADERS, 1, &head),
            part.repeat(3800),
            Frames::encode(Frame::DATA, Frame::END_STREAM, 1, &[]),
        ];
        client.write(&burst.concat()).await.unwrap();
        let mut reply = Vec::new();
        while let Frame {
            kind: Frame::DATA,
            payload,
            ..
        } = client.until(|f| f.kind == Frame::DATA || f.ends(1)).await
        {
            reply.extend(payload);
        }
        assert!(reply == framed(&"0123456789".repeat(3800), 0));
    });
}

#[tokio::test]
async fn the_outbound_channel_outlasts_a_reader_that_pauses() {
    // One frame for each message, as most servers send them.
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let target = listener.local_addr().unwrap().to_string();
    let (filled, is_filled) = tokio::sync::oneshot::channel();
    tokio::spawn(async move {
        let mut server = h2::server::handshake(listener.accept().await.unwrap().0)
            .await
            .unwrap();
        let (_request, mut respond) = server.accept().await.unwrap().unwrap();
        let head = http::Response::builder().header(GRPC.0, GRPC.1).body(());
        let mut stream = respond.send_response(head.unwrap(), false).unwrap();
        for _ in 0..30_000 {
            stream
                .send_data(bytes::Bytes::from(framed("tick", 0)), false)
                .unwrap();
        }
        let ok = [(http::HeaderName::from_static("grpc-status"), 0.into())];
        stream.send_trailers(HeaderMap::from_iter(ok)).unwrap();
        // The answer to a second call comes after all of that.
        let (_request, mut respond) = server.accept().await.unwrap().unwrap();
        tokio::spawn(async move { while server.accept().await.is_some() {} });
        soon(std::future::poll_fn(|cx| stream.poll_capacity(cx))).await;
        sleep(ms(1000)).await;
        let _ = respond.send_response(tonic::Status::not_found("").into_http::<()>(), true);
        let _ = filled.send(());
    });
    let mut client = LabClient::new(bosun::client::grpc(target).unwrap());
    let mut paused = client.repeat(message("", 0)).await.unwrap().into_inner();
    let beside = soon(client.echo(message("", 0))).await;
    assert_eq!(beside.unwrap_err().code(), tonic::Code::NotFound);
    is_filled.await.unwrap();
    let mut count = 0;
    while soon(paused.message()).await.unwrap().is_some() {
        count += 1;
    }
    assert_eq!(count, 30_000);
}

#[tokio::test]
async fn the_stream_limit_is_a_setting() {
    let lab = Lab::start(&[("BOSUN_MAX_STREAMS", "5000")]).await;
    let mut client = Frames::connect(lab.addr).await;
    let settings = client.until(|frame| frame.kind == Frame::SETTINGS).await;
    let max_streams = [&[0, 3], &5000_u32.to_be_bytes()[..]].concat();
    assert!(settings.payload.chunks(6).any(|entry| entry == max_streams));
}

#[test]
fn responses_that_share_a_slow_link_are_not_cut() {
    const SIZE: usize = 256 * 1024;
    // With small windows the streams wait for each other; with large ones, pings wait behind data.
    for window in [65_535, 1 << 30] {
        in_models(
            |model| model.name == "pooled",
            async |model| {
                let routes = Router::new().route("/", get(async || vec![b'~'; SIZE]));
                let service = serve(&model.vars(&[("BOSUN_IO_TIMEOUT", "2s")]), routes).await;
                let (near, far) = tokio::io::duplex(16 * 1024);
                let (mut from_server, mut to_server) = connect(service.addr()).await.into_split();
                let (mut from_client, mut to_client) = tokio::io::split(far);
                tokio::spawn(
                    async move { tokio::io::copy(&mut from_client, &mut to_server).await },
                );
                tokio::spawn(async move {
                    let mut piece = vec![0; 48 * 1024];
                    while let Ok(count @ 1..) = from_server.read(&mut piece).await {
                        to_client.write_all(&piece[..count]).await.unwrap();
                        sleep(ms(10)).await;
                    }
                });
                let mut builder = h2::client::Builder::new();
                builder
                    .initial_window_size(window)
                    .initial_connection_window_size(window);
                let (requests, connection) = builder.handshake(near).await.unwrap();
                tokio::spawn(connection);
                let client = Http2(requests);
                let replies = join_all((0..100).map(|_| client.get("/"))).await;
                assert!(replies.iter().all(|reply| reply.body.len() == SIZE));
            },
        );
    }
}

/// Connects, and grants each stream no window.
async fn without_window(lab: &Lab) -> Frames {
    let mut client = Frames::connect(lab.addr).await;
    let no_window = client.send(Frame::SETTINGS, 0, 0, &[0, 4, 0, 0, 0, 0]);
    no_window.await.unwrap();
    client
}

#[test]
fn a_call_that_grants_no_window_ends_at_its_deadline() {
    in_every_model(async |model| {
        let lab = model.lab(&[("BOSUN_IO_TIMEOUT", "2m")]).await;
        let mut client = without_window(&lab).await;
        for (stream, path) in [(1, "/lab.v1.Lab/Repeat"), (3, "/lab.v1.Lab/Echo")] {
            let head = call_head(path, &[("grpc-timeout", "1S")]);
            client
                .send(Frame::HEADERS, Frame::END_HEADERS, stream, &head)
                .await
                .unwrap();
            client
                .send(Frame::DATA, Frame::END_STREAM, stream, &framed("ahoy", 0))
                .await
                .unwrap();
            client
                .until(|frame| frame.stream == stream && frame.kind == Frame::RESET)
                .await;
        }
        let expired = [r#"status_code="DEADLINE_EXCEEDED""#];
        eventually(async || lab.metric(RPC, &expired).await == 2.0).await;
    });
}

#[tokio::test]
async fn a_response_that_is_cut_is_recorded_as_such() {
    let lab = Lab::start(&[("BOSUN_IO_TIMEOUT", "1s")]).await;
    let mut http2 = without_window(&lab).await;
    http2.get(1, "/json").await.unwrap();
    http2.until(|frame| frame.kind == Frame::RESET).await;

    let mut http1 = lab.http1().await;
    http1
        .begin("POST /echo", &["content-length: 4000000"])
        .await
        .unwrap();
    http1.send(vec![0; 4_000_000]).await.unwrap();
    eventually(async || lab.metric(HTTP, &[r#"status_code="499""#]).await == 2.0).await;
    assert_eq!(lab.metric(HTTP, &[]).await, 2.0);
}

#[tokio::test]
async fn cookie_fields_are_joined() {
    let cookies =
        async |headers: HeaderMap| format!("{:?}", Vec::from_iter(headers.get_all("cookie")));
    let service = serve(&[], Router::new().route("/", get(cookies))).await;
    let client = Http2::connect(service.addr()).await;
    let crumbs = [("cookie", "a=1"), ("x-other", "x"), ("cookie", "b=2; c=3")];
    let (response, _) = client.begin("GET /", &crumbs).await;
    assert_eq!(
        Http2::reply(response).await.unwrap().ok(),
        r#"["a=1; b=2; c=3"]"#
    );
}

#[tokio::test]
async fn a_response_has_a_date_and_none_of_http1s_own_fields() {
    let fields = [
        ("connection", "x-hop"),
        ("x-hop", "1"),
        ("keep-alive", "timeout=5"),
    ];
    let service = serve(
        &[],
        Router::new().route("/", get(async move || (fields, "ahoy"))),
    )
    .await;
    let reply = Http2::connect(service.addr()).await.get("/").await;
    assert_eq!(
        (reply.ok(), reply.header("content-length")),
        ("ahoy", Some("4"))
    );
    assert!(reply.header("date").unwrap().ends_with(" GMT"));
    assert!(fields.iter().all(|(name, _)| reply.header(name).is_none()));
}

#[tokio::test]
async fn grpc_over_http1_is_refused_before_its_handler() {
    let lab = Lab::start(&[]).await;
    for content_type in ["application/grpc", "application/grpc+proto"] {
        let header = format!("content-type: {content_type}");
        let call = framed("", 100_000);
        let reply = lab
            .http1()
            .await
            .post("/lab.v1.Lab/Sleep", &[&header], &call)
            .await;
        assert_eq!(
            (reply.status, reply.header("grpc-status")),
            (505, Some("13"))
        );
    }
    lab.mentioned("gRPC needs HTTP/2").await;
    assert_eq!(lab.output().matches("gRPC needs HTTP/2").count(), 1);
}

#[tokio::test]
async fn a_peer_cannot_write_log_lines_at_will() {
    let mut lab = Lab::start(&[("BOSUN_MAX_HEADERS", "8KiB")]).await;
    let before = lab.output().lines().count();
    let mut client = Frames::connect(lab.addr).await;
    let ack = Frames::encode(Frame::PING, Frame::ACK, 0, &[7; 8]);
    client.write(&ack.repeat(200)).await.unwrap();
    client.get(1, "/json").await.unwrap();
    client.until(Frame::is_ok).await;
    drop(client);
    let long = format!("x-long: {}", "x".repeat(9000));
    for _ in 0..20 {
        let mut client = lab.http1().await;
        client.begin("GET /json", &[&long]).await.unwrap();
        client.closed().await;
    }
    let closed = [r#"limit="max_headers""#];
    eventually(async || lab.metric("bosun_connections_closed_total", &closed).await == 20.0).await;
    let line = lab.logged("connection closed at a limit").await;
    assert_eq!(line["setting"], "BOSUN_MAX_HEADERS");
    lab.stop().await;
    let output = lab.output();
    assert!(output.lines().count() <= before + 5, "{output}");
}

#[tokio::test]
async fn tonics_channel_loses_no_call_to_its_connections_age() {
    let lab = Lab::start(&[("BOSUN_MAX_CONNECTION_AGE", "100ms")]).await;
    let mut client = lab.grpc().await;
    let stream = client.repeat(message("", 100_000)).await.unwrap();
    for _ in 0..50 {
        client.sleep(message("", 20)).await.unwrap();
    }
    drop(stream);
    let aged = [r#"limit="max_connection_age""#];
    eventually(async || lab.metric("bosun_connections_closed_total", &aged).await == 1.0).await;
    eventually(async || lab.metric("bosun_reactor_connections", &[]).await == 0.0).await;
    client.echo(message("", 0)).await.unwrap();
}

#[tokio::test]
async fn a_peer_that_goes_on_flooding_is_disconnected() {
    let lab = Lab::start(&[]).await;
    let head = |stream| {
        Frames::encode(
            Frame::HEADERS,
            Frame::END_HEADERS,
            stream,
            &Frames::head("POST", "/echo"),
        )
    };
    let after = |stream, kind, payload: &[u8]| {
        [head(stream), Frames::encode(kind, 0, stream, payload)].concat()
    };
    let floods: [&dyn Fn(u32) -> Vec<u8>; 4] = [
        &|stream| after(stream, Frame::RESET, &[0, 0, 0, 8]),
        // A window that overflows makes the server reset the stream.
        &|stream| after(stream, 8, &[0x7f, 0xff, 0xff, 0xff]),
        &|stream| {
            if stream == 1 {
                head(1)
            } else {
                Frames::encode(Frame::DATA, 0, 1, b"x")
            }
        },
        &|_| Frames::encode(Frame::PING, 0, 0, &[0; 8]),
    ];
    for (count, flood) in (1..).zip(floods) {
        let (mut reader, mut writer) = connect(lab.addr).await.into_split();
        let opening = [
            &b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..],
            &Frames::encode(Frame::SETTINGS, 0, 0, &[]),
        ];
        writer.write_all(&opening.concat()).await.unwrap();
        tokio::spawn(async move { tokio::io::copy(&mut reader, &mut tokio::io::sink()).await });
        let mut streams = (1..).step_by(2);
        let mut burst = || Vec::from_iter(streams.by_ref().take(1000).flat_map(flood));
        soon(async { while writer.write_all(&burst()).await.is_ok() {} }).await;
        let closed = lab
            .metric(
                "bosun_connections_closed_total",
                &[r#"limit="frame_flood""#],
            )
            .await;
        assert_eq!(closed, f64::from(count));
    }
}
