//! The connection cap, the file limit, connection age and rebalancing.

use std::time::Instant;

use axum::{Router, routing::get};
use futures_util::future::{join_all, select_all};
use lab::proto::lab_client::LabClient;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::{sleep, timeout},
};

use crate::support::{
    Frame, Frames, Http1, Lab, WebSocket, command, connect, eventually, in_every_model, message,
    ms, serve, soon,
};

/// Asserts that `waiting` gets no answer for a second, at little cost, while probes do.
async fn assert_paused(lab: &Lab, waiting: &mut Http1) {
    lab.logged("accepting paused").await;
    let before = lab.cpu_time();
    assert!(timeout(ms(1000), waiting.reply()).await.is_err());
    let spent = lab.cpu_time() - before;
    assert!(spent < ms(100), "{spent:?} of CPU while paused");
    assert!(lab.lines("accepting paused").len() <= 2);
    assert_eq!(lab.probe("/livez").await, 200);
    assert_eq!(lab.probe("/readyz").await, 200);
}

/// A connection that is neither idle nor costly.
async fn busy(lab: &Lab) -> Http1 {
    let mut client = lab.http1().await;
    let (first, second) = (
        "GET /json HTTP/1.1\r\nhost: a\r\n\r\n",
        "GET /sleep?ms=100000 HTTP/1.1\r\nhost: a\r\n\r\n",
    );
    client.send([first, second].concat()).await.unwrap();
    client.reply().await.unwrap().ok();
    client
}

/// No stall report, whose stack would cost CPU and descriptors, and no timeout frees a place.
const UNDISTURBED: [(&str, &str); 2] =
    [("BOSUN_STALL_WARN", "30s"), ("BOSUN_REQUEST_TIMEOUT", "2m")];

#[test]
fn at_the_cap_accepting_pauses_and_resumes_and_websockets_count() {
    in_every_model(async |model| {
        let vars = [&UNDISTURBED[..], &[("BOSUN_MAX_CONNECTIONS", "3")]].concat();
        let lab = model.lab(&vars).await;
        let _held = [busy(&lab).await, busy(&lab).await];
        let socket = WebSocket::connect(lab.addr).await;

        let mut waiting = lab.ask("/json").await;
        assert_paused(&lab, &mut waiting).await;
        drop(socket);
        waiting.reply().await.unwrap().ok();
    });
}

#[test]
fn idle_connections_give_way_to_new_clients_and_busy_ones_do_not() {
    in_every_model(async |model| {
        let lab = model.lab(&[("BOSUN_MAX_CONNECTIONS", "3")]).await;
        let mut socket = WebSocket::connect(lab.addr).await;
        let mut http1 = lab.http1().await;
        http1.get("/json").await.ok();
        let http2 = lab.http2().await;
        http2.get("/json").await.ok();

        let _newcomers = [busy(&lab).await, busy(&lab).await];
        http1.closed().await;
        socket.assert_echoes("still here").await;
    });
}

#[test]
fn out_of_descriptors_accepting_pauses_and_resumes() {
    in_every_model(async |model| {
        let lab = model.lab(&UNDISTURBED).await;
        let held = [busy(&lab).await, busy(&lab).await, busy(&lab).await];
        // As if the service's own files had used up the rest.
        let limited = command("/usr/bin/prlimit", &[])
            .arg(format!("--pid={}", lab.pid().as_raw_nonzero()))
            .arg(format!("--nofile={}:", lab.first_free_descriptor()))
            .status();
        assert!(limited.unwrap().success());

        let mut waiting = lab.ask("/json").await;
        assert_paused(&lab, &mut waiting).await;
        drop(held);
        waiting.reply().await.unwrap().ok();
    });
}

#[tokio::test]
async fn the_default_cap_leaves_descriptors_to_spare() {
    let mut limited = command("/usr/bin/prlimit", &UNDISTURBED);
    limited.args(["--nofile=256", Lab::PROGRAM]);
    let lab = Lab::spawn(limited).ready().await;
    let mut clients = Vec::new();
    for _ in 0..260 {
        clients.push(lab.ask("/sleep?ms=100000").await);
    }
    let mut waiting = lab.ask("/json").await;
    assert_paused(&lab, &mut waiting).await;
    let open = lab.descriptors();
    assert!((100..240).contains(&open), "{open} descriptors");
    drop(clients);
    waiting.reply().await.unwrap().ok();
}

#[test]
fn sockets_and_threads_are_given_back() {
    in_every_model(async |model| {
        let lab = model.lab(&UNDISTURBED).await;
        for _ in 0..5 {
            let mut reset = lab.http1().await.open("/stream").await;
            reset.stream().set_zero_linger().unwrap();
            drop(WebSocket::connect(lab.addr).await);
            drop(lab.ask("/sleep?ms=100000").await);
            drop(lab.http1().await);
            let mut http2 = Frames::connect(lab.addr).await;
            http2.get(1, "/stream").await.unwrap();
            http2.until(Frame::is_ok).await;
        }
        let is_as_before = async || lab.connections().is_empty() && lab.group("conn").is_empty();
        eventually(is_as_before).await;
    });
}

const YOUNG: [(&str, &str); 1] = [("BOSUN_MAX_CONNECTION_AGE", "1s")];

#[test]
fn an_old_connection_is_asked_to_reconnect_and_nothing_is_cut() {
    in_every_model(async |model| {
        let lab = model.lab(&YOUNG).await;
        let started = Instant::now();
        let mut socket = WebSocket::connect(lab.addr).await;
        let http1 = async {
            let mut client = lab.http1().await;
            while !client.get("/sleep?ms=50").await.closes() {}
            assert!(started.elapsed() >= ms(500));
            client.closed().await;
        };
        let http2 = async {
            let mut client = Frames::connect(lab.addr).await;
            client.get(1, "/sleep?ms=2500").await.unwrap();
            client.until(|frame| frame.kind == Frame::GOAWAY).await;
            assert!(started.elapsed() >= ms(500));
            client.until(Frame::is_ok).await;
            client.closed().await;
        };
        let grpc = async {
            // tonic's own channel would fail the first call after GOAWAY, without sending it.
            let mut client = LabClient::new(bosun::client::grpc(lab.addr.to_string()).unwrap());
            let repeats = client.repeat(message("", 100)).await;
            let mut repeats = repeats.unwrap().into_inner();
            for _ in 0..25 {
                soon(repeats.message()).await.unwrap().unwrap();
                client.echo(message("ahoy", 0)).await.unwrap();
            }
        };
        tokio::join!(soon(http1), http2, grpc);
        socket.assert_echoes("still here").await;
    });
}

#[tokio::test]
async fn an_idle_http1_connection_is_not_closed_for_its_age() {
    let lab = Lab::start(&YOUNG).await;
    let mut client = lab.http1().await;
    client.get("/json").await.ok();
    sleep(ms(2000)).await;
    assert!(client.get("/json").await.closes());
}

#[test]
fn a_response_still_in_the_kernel_outlasts_its_old_connection() {
    const SIZE: usize = 300_000;
    in_every_model(async |model| {
        let routes = Router::new().route("/", get(async || vec![b'~'; SIZE]));
        let service = serve(&model.vars(&YOUNG), routes).await;
        let mut client = connect(service.addr()).await;
        let opening: [&[u8]; 4] = [
            b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
            &[0, 0, 6, 4, 0, 0, 0, 0, 0, 0, 4, 1, 0, 0, 0], // SETTINGS: 16 MiB for a stream
            &[0, 0, 4, 8, 0, 0, 0, 0, 0, 1, 0, 0, 0],       // WINDOW_UPDATE: as much for all
            &[0, 0, 6, 1, 5, 0, 0, 0, 1, 0x82, 0x86, 0x84, 1, 1, b'a'], // GET /
        ];
        client.write_all(&opening.concat()).await.unwrap();

        // Slower than the age and the farewell together, and then it writes, as readers do.
        sleep(ms(5000)).await;
        let more_window = [0, 0, 4, 8, 0, 0, 0, 0, 0, 0, 0, 1, 0];
        client.write_all(&more_window).await.unwrap();
        let mut received = Vec::new();
        soon(client.read_to_end(&mut received)).await.unwrap();
        assert!(received.iter().filter(|&&byte| byte == b'~').count() >= SIZE);
    });
}

#[tokio::test]
async fn connections_made_together_do_not_leave_together() {
    let lab = Lab::start(&[("BOSUN_MAX_CONNECTION_AGE", "3s")]).await;
    let age = async |_| {
        let mut client = Frames::connect(lab.addr).await;
        client.get(1, "/json").await.unwrap();
        client.until(Frame::is_ok).await;
        let born = Instant::now();
        client.until(|frame| frame.kind == Frame::GOAWAY).await;
        born.elapsed()
    };
    let mut ages = join_all((0..32).map(age)).await;
    ages.sort();
    assert!(ages[31] - ages[0] >= ms(150), "{ages:?}");
}

#[tokio::test]
async fn a_connection_on_the_busier_reactor_is_asked_to_reconnect() {
    let vars = [("BOSUN_WORKER_THREADS", "2"), ("BOSUN_STALL_WARN", "30s")];
    let lab = Lab::fixture(&vars).await;
    let mut clients = Vec::new();
    for _ in 0..4 {
        let mut client = lab.http1().await;
        clients.push((client.handler().await, client));
    }
    let busier = clients[0].0.clone();
    let (hot, mut cold): (Vec<_>, Vec<_>) = clients.into_iter().partition(|c| c.0 == busier);
    let hammer = |(_, mut client): (_, Http1)| {
        Box::pin(async move { while !client.get("/spin/20").await.closes() {} })
    };
    soon(select_all(hot.into_iter().map(hammer))).await;

    assert_ne!(lab.http1().await.handler().await, busier);
    for (_, client) in &mut cold {
        assert!(!client.get("/json").await.closes());
    }
}

#[test]
fn a_connection_is_counted_until_its_descriptor_closes() {
    in_every_model(async |model| {
        let vars = [
            ("BOSUN_MAX_CONNECTIONS", "2"),
            ("BOSUN_IO_TIMEOUT", "500ms"),
        ];
        let lab = model
            .lab(&[&vars[..], &[("BOSUN_SEND_BUFFER", "4KiB")]].concat())
            .await;
        let mut unread = Vec::new();
        for _ in 0..8 {
            let socket = tokio::net::TcpSocket::new_v4().unwrap();
            socket.set_recv_buffer_size(4096).unwrap();
            let mut client = Http1::over(socket.connect(lab.addr).await.unwrap());
            let headers = ["content-length: 24000", "connection: close"];
            client.begin("POST /echo", &headers).await.unwrap();
            client.send([b'x'; 24_000]).await.unwrap();
            soon(client.stream().readable()).await.unwrap();
            // Each acceptor may hold one more, which waits for a permit.
            assert!(lab.connections().len() <= 2 + 2);
            unread.push(client);
        }
    });
}

#[tokio::test]
async fn an_accept_error_that_persists_backs_off() {
    let lab = Lab::start(&UNDISTURBED).await;
    let is_traffic = |socket: &socket2::Socket| {
        socket.local_addr().ok().and_then(|addr| addr.as_socket()) == Some(lab.addr)
    };
    // From now on it is readable, and `accept` fails with EINVAL.
    let listener = lab.listeners().into_iter().find(is_traffic).unwrap();
    listener.shutdown(std::net::Shutdown::Read).unwrap();
    lab.mentioned("accept keeps failing").await;
    let before = lab.cpu_time();
    sleep(ms(1000)).await;
    assert!(lab.cpu_time() - before < ms(100));
}

#[tokio::test]
async fn a_close_at_a_limit_is_counted_and_logged_by_name() {
    let lab = Lab::start(&[
        ("BOSUN_HEADER_TIMEOUT", "1s"),
        ("BOSUN_IO_TIMEOUT", "1s"),
        ("BOSUN_IDLE_TIMEOUT", "1s"),
    ])
    .await;
    let post = |length: u64| {
        format!("POST /echo HTTP/1.1\r\nhost: a\r\ncontent-length: {length}\r\n\r\nx")
    };
    let close = async |(limit, bytes): (&str, String)| {
        let mut client = lab.http1().await;
        client.send(bytes).await.unwrap();
        client.closed().await;
        lab.logged_where(|line| line["limit"] == limit).await;
        let label = format!(r#"limit="{limit}""#);
        assert_eq!(
            lab.metric("bosun_connections_closed_total", &[&label])
                .await,
            1.0
        );
    };
    let cases = [
        ("header_timeout", "GET /js".into()),
        (
            "idle_timeout",
            "GET /json HTTP/1.1\r\nhost: a\r\n\r\n".into(),
        ),
        ("io_timeout", post(2)),
        ("max_body", post(1 << 30)),
    ];
    join_all(cases.map(close)).await;
}

#[tokio::test]
async fn a_probe_is_answered_with_many_connections_queued_behind_it() {
    for path in ["/readyz", "/metrics"] {
        let lab = Lab::start(&[]).await;
        lab.pause().await;
        let mut probe = Http1::connect(lab.admin).await;
        probe.begin(&format!("GET {path}"), &[]).await.unwrap();
        let _behind = join_all((0..100).map(|_| connect(lab.admin))).await;
        lab.signal(crate::support::Signal::CONT);
        probe.reply().await.unwrap().ok();
    }
}
