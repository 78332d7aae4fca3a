//! What waits for memory, what never does, and who gives way when it is short.

use std::time::Instant;

use axum::{Router, body::Body, routing::post};
use futures_util::{StreamExt, future::join_all};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::sleep,
};

use crate::support::{
    Frame, Frames, Gate, Http1, Http2, Lab, eventually, get, message, ms, serve, soon,
};

const MIB: usize = 1 << 20;

/// Its budget has room for one body of 4 MiB.
const TIGHT: (&str, &str) = ("BOSUN_MEMORY_LIMIT", "20Mi");

#[tokio::test]
async fn time_held_back_is_not_the_peers_fault() {
    let vars = [
        ("BOSUN_MEMORY_LIMIT", "64Mi"),
        ("BOSUN_IO_TIMEOUT", "2s"),
        ("BOSUN_REQUEST_TIMEOUT", "2s"),
        ("BOSUN_STALL_WARN", "30s"),
    ];
    let lab = Lab::start(&vars).await;
    // These fill the budget for longer than both timeouts in a row.
    let hold = async |_| {
        lab.grpc()
            .await
            .sleep(message(&"x".repeat(4_000_000), 7000))
            .await
    };
    let waiters = async {
        eventually(async || lab.metric("bosun_memory_used_bytes", &[]).await > 24.5e6).await;
        let (mut http1, http2) = (lab.http1().await, lab.http2().await);
        let (body, started) = (vec![b'x'; 4 * MIB], Instant::now());
        let replies = tokio::join!(
            http1.post("/echo", &[], &body),
            http2.post("/echo", &[], &body)
        );
        assert!(replies.0.body == body && replies.1.body == body);
        assert!(started.elapsed() > ms(4000), "they were not held back");
    };
    let (holders, ()) = tokio::join!(join_all((0..4).map(hold)), waiters);
    assert!(holders.iter().all(Result::is_ok));
}

#[tokio::test]
async fn a_streamed_upload_is_not_charged_for_what_it_has_passed_on() {
    let gate = Gate::default();
    let held = gate.clone();
    let sink = async move |body: Body| {
        let sizes = body.into_data_stream().map(|piece| piece.unwrap().len());
        let total = sizes.fold(0, async |sum, size| sum + size).await;
        held.pass().await;
        total.to_string()
    };
    let service = serve(
        &[("BOSUN_MEMORY_LIMIT", "1Gi")],
        Router::new().route("/sink", post(sink)),
    )
    .await;
    let body = vec![0; 64 * MIB];
    let upload = async |_| {
        Http1::connect(service.addr())
            .await
            .post("/sink", &[], &body)
            .await
    };
    // Together they are twice the budget, and none ends until all have been read.
    let (replies, ()) = tokio::join!(join_all((0..16).map(upload)), async {
        gate.entered.reached(16).await;
        gate.open();
    });
    assert!(
        replies
            .iter()
            .all(|reply| reply.ok() == body.len().to_string())
    );
}

#[tokio::test]
async fn a_dripping_upload_gives_way_only_when_its_memory_is_needed() {
    let lab = Lab::start(&[TIGHT, ("BOSUN_IO_TIMEOUT", "1s")]).await;
    let mut dripper = lab.http1().await;
    let length = format!("content-length: {}", 4 * MIB);
    dripper.begin("POST /echo", &[&length]).await.unwrap();
    dripper.send(vec![b'x'; 4 * MIB - 1000]).await.unwrap();
    let drip = async |dripper: &mut Http1, count| {
        for _ in 0..count {
            sleep(ms(100)).await;
            let _ = dripper.send("x").await;
        }
    };
    drip(&mut dripper, 25).await;
    assert_eq!(lab.metric("bosun_connections_closed_total", &[]).await, 0.0);

    let other = async {
        let body = vec![b'y'; 4 * MIB];
        assert!(lab.http1().await.post("/echo", &[], &body).await.body == body);
    };
    tokio::select! {
        () = soon(other) => {}
        () = drip(&mut dripper, 900) => panic!("the dripping upload was never cut"),
    }
    dripper.reply().await.unwrap().problem(408);
    eventually(async || lab.metric("bosun_memory_used_bytes", &[]).await < MIB as f64).await;
}

#[tokio::test]
async fn requests_that_wait_for_their_peers_leave_room_for_others() {
    let lab = Lab::start(&[("BOSUN_MAX_REQUESTS", "2")]).await;
    let http2 = lab.http2().await;
    let mut waiting = Vec::new();
    for _ in 0..10 {
        waiting.push(http2.begin("POST /echo", &[]).await);
        // This is read after it, so its handler has begun to wait.
        eventually(async || http2.get("/json").await.status == 200).await;
    }
    for (response, mut upload) in waiting {
        upload.send_data("at last".into(), true).unwrap();
        assert_eq!(Http2::reply(response).await.unwrap().ok(), "at last");
    }
}

#[tokio::test]
async fn a_wait_is_counted_logged_and_named_and_no_window_goes_below_the_default() {
    let lab = Lab::start(&[("BOSUN_MEMORY_LIMIT", "64Mi"), ("BOSUN_STALL_WARN", "30s")]).await;
    let hold = async |_| {
        lab.grpc()
            .await
            .sleep(message(&"x".repeat(4_000_000), 60_000))
            .await
    };
    let check = async {
        eventually(async || lab.metric("bosun_memory_waiting", &[]).await >= 1.0).await;
        assert!(
            lab.metric("bosun_memory_shortages_total", &[r#"effect="waited""#])
                .await
                >= 1.0
        );
        assert_eq!(lab.logged("memory is short").await["effect"], "waited");
        let debug = lab.logged("ready").await["debug"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap();
        let page = get(debug, "/debug/threads.json").await;
        let page: serde_json::Value = serde_json::from_str(page.ok()).unwrap();
        assert_eq!(page["bottleneck"]["kind"], "memory");

        let mut client = Frames::connect(lab.addr).await;
        let head = [
            Frames::head("POST", "/echo"),
            Frames::fields(&[("content-length", "4000000")]),
        ]
        .concat();
        client
            .send(Frame::HEADERS, Frame::END_HEADERS, 1, &head)
            .await
            .unwrap();
        for _ in 0..3 {
            client.send(Frame::DATA, 0, 1, &[0; 16_384]).await.unwrap();
        }
        client.get(3, "/json").await.unwrap();
        let is_wide = |entry: &[u8]| entry[1] != 4 || entry[2..] >= 65_535_u32.to_be_bytes()[..];
        client
            .until(|frame| {
                assert!(frame.kind != Frame::SETTINGS || frame.payload.chunks(6).all(is_wide));
                frame.ends(3)
            })
            .await;
    };
    tokio::select! {
        _ = join_all((0..6).map(hold)) => panic!("the holders ended"),
        () = check => {}
    }
}

#[tokio::test]
async fn a_body_that_is_left_unread_is_never_taken_for_a_request() {
    let lab = Lab::start(&[
        ("BOSUN_MEMORY_LIMIT", "64Mi"),
        ("BOSUN_IO_TIMEOUT", "1s"),
        ("BOSUN_STALL_WARN", "30s"),
    ])
    .await;
    let hold = async |_| {
        lab.grpc()
            .await
            .sleep(message(&"x".repeat(4_000_000), 60_000))
            .await
    };
    let check = async {
        // With memory short, an idle connection gives up large buffers at once.
        eventually(async || lab.metric("bosun_memory_used_bytes", &[]).await > 20e6).await;
        let long = format!("x-long: {}", "x".repeat(20_000));
        let inner = "GET /users/7 HTTP/1.1\r\nhost: a\r\n\r\n";
        // The first is discarded until the timeout, and the second not at all.
        for length in ["content-length: 200000", "content-length: 4000000"] {
            let mut client = lab.http1().await;
            client
                .begin("POST /nowhere", &[&long, length])
                .await
                .unwrap();
            assert_eq!(client.reply().await.unwrap().status, 404);
            let stream = client.stream();
            let (mut reader, mut writer) = stream.split();
            let drip = async {
                while writer.write_all(inner.as_bytes()).await.is_ok() {
                    sleep(ms(20)).await;
                }
            };
            let read =
                async { assert_eq!(reader.read(&mut [0]).await.unwrap_or(0), 0, "{length}") };
            tokio::select! {
                () = drip => {}
                () = soon(read) => {}
            }
        }
        assert_eq!(
            lab.metric(
                "http_server_request_duration_seconds_count",
                &[r#"status_code="200""#]
            )
            .await,
            0.0
        );
    };
    tokio::select! {
        _ = join_all((0..3).map(hold)) => panic!("the holders ended"),
        () = check => {}
    }
}
