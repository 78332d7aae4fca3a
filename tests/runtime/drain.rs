//! A drain loses no request, tells streams, awaits work, and cuts the rest at its deadline.

use std::time::Instant;

use futures_util::future::join_all;
use tokio::net::{TcpListener, TcpStream};
use tonic_health::pb::health_check_response::ServingStatus;
use tower::ServiceExt;

use crate::support::{
    Counter, Frame, Frames, Lab, Signal, Tls, Watch, WebSocket, channel, eventually,
    in_every_model, in_models, message, ms, soon,
};

const CLIENTS: usize = 32;

/// Longer than a test waits, so a clean stop shows that nothing was waited out.
const PATIENT: [(&str, &str); 1] = [("BOSUN_DRAIN_TIMEOUT", "2m")];

/// Stops `lab` under clients that each count once they are busy, and panic if they lose a request.
async fn stop_under_load(mut lab: Lab, client: impl AsyncFn(&Lab, &Counter)) {
    let busy = Counter::default();
    let load = join_all((0..CLIENTS).map(|_| client(&lab, &busy)));
    tokio::join!(soon(load), async {
        busy.reached(CLIENTS).await;
        lab.signal(Signal::TERM);
    });
    assert_eq!(lab.stopped().await["cut_connections"], 0);
}

#[test]
fn busy_http1_clients_lose_no_request() {
    // One model at a time: a client starved of CPU for long enough would rightly count as quiet.
    let turn = tokio::sync::Mutex::new(());
    in_every_model(async |model| {
        let _turn = turn.lock().await;
        stop_under_load(model.lab(&PATIENT).await, async |lab, busy| {
            let mut client = lab.http1().await;
            client.get("/json").await.ok();
            busy.add();
            loop {
                let reply = client.try_get("/json").await.expect("a request was lost");
                reply.ok();
                if reply.closes() {
                    break;
                }
            }
        })
        .await;
    });
}

#[test]
fn busy_http2_clients_lose_no_request() {
    let turn = tokio::sync::Mutex::new(());
    in_every_model(async |model| {
        let _turn = turn.lock().await;
        stop_under_load(model.lab(&PATIENT).await, async |lab, busy| {
            let mut client = Frames::connect(lab.addr).await;
            let (mut stream, mut told_to_go) = (1, false);
            while !told_to_go {
                client.get(stream, "/json").await.unwrap();
                let mut is_ok = false;
                loop {
                    let frame = client.next().await.expect("a request was lost");
                    assert_ne!(frame.kind, Frame::RESET, "a request was refused");
                    told_to_go |= frame.kind == Frame::GOAWAY;
                    is_ok |= frame.is_ok();
                    if frame.ends(stream) {
                        break;
                    }
                }
                assert!(is_ok);
                if stream == 1 {
                    busy.add();
                }
                stream += 2;
            }
        })
        .await;
    });
}

/// The h2 crate's client would answer the ping first, and have its queued requests refused.
#[test]
fn the_first_goaway_comes_without_a_ping() {
    in_every_model(async |model| {
        let mut lab = model.lab(&PATIENT).await;
        let mut client = Frames::connect(lab.addr).await;
        client.get(1, "/json").await.unwrap();
        client.until(|frame| frame.ends(1)).await;
        lab.signal(Signal::TERM);
        for kind in [Frame::GOAWAY, Frame::GOAWAY, Frame::PING, Frame::GOAWAY] {
            let parting = |frame: &Frame| matches!(frame.kind, Frame::GOAWAY | Frame::PING);
            assert_eq!(client.until(parting).await.kind, kind);
        }
        drop(client);
        lab.stopped().await;
    });
}

/// The server recognizes tonic's `User-Agent`, and delays GOAWAY until that client has no call in
/// flight. This test shows why, against a plain h2 server. When it fails, tonic has been fixed:
/// remove `is_from_tonic` and `Closer::wait_for_gap`.
#[tokio::test]
async fn tonics_channel_still_loses_the_call_after_a_goaway() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let answer_after_goaway = async |socket| {
        let mut connection = h2::server::handshake(socket).await.unwrap();
        let mut in_flight = Vec::new();
        while let Some(Ok((_, mut respond))) = connection.accept().await {
            connection.graceful_shutdown();
            in_flight.push(respond.send_response(http::Response::new(()), false));
        }
    };
    tokio::spawn(async move {
        loop {
            tokio::spawn(answer_after_goaway(listener.accept().await.unwrap().0));
        }
    });
    let channel = channel(address).await;
    let call = || soon(channel.clone().oneshot(http::Request::default()));

    // These headers follow the GOAWAY, so the client has read both.
    let _in_flight = call().await.unwrap();
    assert!(call().await.is_err(), "tonic now follows GOAWAY");
    call().await.expect("the next call opens a new connection");
}

#[test]
fn connections_still_in_the_accept_queue_are_served() {
    in_every_model(async |model| {
        let mut lab = model.lab(&PATIENT).await;
        lab.pause().await;
        let mut clients = Vec::new();
        for _ in 0..CLIENTS {
            clients.push(lab.ask("/json").await);
        }
        lab.signal(Signal::TERM);
        lab.signal(Signal::CONT);
        for mut client in clients {
            client.reply().await.unwrap().ok();
        }
        lab.stopped().await;
    });
}

/// A reactor that accepts for itself cannot empty its queue before the drain has begun.
#[test]
fn connections_queued_behind_a_blocked_acceptor_are_served() {
    in_models(
        |model| !model.has_boss(),
        async |model| {
            let mut lab = model.fixture(&PATIENT).await;
            let mut clients = vec![lab.ask("/doze/1000").await];
            lab.logged("work started").await;
            for _ in 0..CLIENTS {
                clients.push(lab.ask("/json").await);
            }
            lab.signal(Signal::TERM);
            for mut client in clients {
                client.reply().await.unwrap().ok();
            }
            lab.stopped().await;
        },
    );
}

#[test]
fn unused_and_idle_connections_do_not_hold_the_drain() {
    in_every_model(async |model| {
        let vars = [&PATIENT[..], &[("BOSUN_HEADER_TIMEOUT", "100s")]].concat();
        let mut lab = model.lab(&vars).await;
        let _unused = lab.http1().await;
        let mut idle = lab.http1().await;
        idle.get("/json").await.ok();
        let (_unused_http2, idle_http2) = (lab.http2().await, lab.http2().await);
        idle_http2.get("/json").await.ok();
        assert_eq!(lab.stop().await["cut_connections"], 0);
    });
}

#[tokio::test]
async fn an_unstarted_handshake_does_not_hold_the_drain() {
    let tls = Tls::new();
    let vars = [PATIENT[0], ("BOSUN_HEADER_TIMEOUT", "100s")];
    let mut lab = Lab::start(&tls.vars(&vars)).await;
    let _silent = lab.http1().await;
    lab.stop().await;
}

#[test]
fn streams_that_await_the_drain_end_cleanly() {
    in_every_model(async |model| {
        let mut lab = model.lab(&PATIENT).await;
        let mut events = lab.http1().await.open("/stream").await;
        let repeats = lab.grpc().await.repeat(message("", 20)).await;
        let mut repeats = repeats.unwrap().into_inner();
        let mut watch = Watch::open(channel(lab.addr).await).await;
        assert_eq!(watch.next().await, Some(ServingStatus::Serving));

        lab.signal(Signal::TERM);
        events.rest().await.unwrap();
        soon(async { while repeats.message().await.unwrap().is_some() {} }).await;
        assert_eq!(watch.next().await, Some(ServingStatus::NotServing));
        assert_eq!(watch.next().await, None);
        assert_eq!(lab.stopped().await["cut_connections"], 0);
    });
}

#[test]
fn what_remains_is_cut_at_the_deadline_and_counted() {
    in_every_model(async |model| {
        let mut lab = model.fixture(&[("BOSUN_DRAIN_TIMEOUT", "1s")]).await;
        let mut endless = lab.http1().await.open("/endless").await;
        let _slow = lab.ask("/handler/100000").await;
        lab.logged("work started").await;

        let started = Instant::now();
        assert_eq!(lab.stop().await["cut_connections"], 2);
        assert!(started.elapsed() >= ms(1000));
        assert!(endless.rest().await.is_err());
        assert_eq!(lab.lines("hook ran").len(), 2);
    });
}

#[test]
fn the_drain_sees_a_websocket() {
    in_every_model(async |model| {
        let mut lab = model.fixture(&PATIENT).await;
        let mut socket = WebSocket::at(lab.addr, "/deaf-ws").await;
        lab.signal(Signal::TERM);
        lab.logged("draining").await;
        eventually(async || TcpStream::connect(lab.addr).await.is_err()).await;
        tokio::time::sleep(ms(1500)).await;
        socket.assert_echoes("still here").await;
        drop(socket);
        assert_eq!(lab.stopped().await["cut_connections"], 0);
    });
}

#[test]
fn a_blocked_thread_does_not_keep_the_process() {
    in_every_model(async |model| {
        let mut lab = model.fixture(&[("BOSUN_DRAIN_TIMEOUT", "1s")]).await;
        let _client = lab.ask("/doze/100000").await;
        lab.logged("work started").await;
        assert_eq!(lab.stop().await["cut_connections"], 1);
    });
}

#[test]
fn a_running_job_is_awaited_even_if_its_caller_left() {
    in_every_model(async |model| {
        let mut lab = model.fixture(&PATIENT).await;
        let client = lab.ask("/job/1500").await;
        lab.logged("work started").await;
        drop(client);
        assert_eq!(lab.stop().await["cut_jobs"], 0);
        let output = lab.output();
        let finished = output.find("work finished").expect("the job was cut");
        assert!(finished < output.find("hook ran").unwrap());
    });
}

#[tokio::test]
async fn a_job_that_outlasts_the_deadline_is_counted() {
    let mut lab = Lab::fixture(&[("BOSUN_DRAIN_TIMEOUT", "1s")]).await;
    let _client = lab.ask("/job/100000").await;
    lab.logged("work started").await;
    assert_eq!(lab.stop().await["cut_jobs"], 1);
}

#[tokio::test]
async fn a_second_signal_does_not_wait_for_the_drain() {
    let mut lab = Lab::fixture(&PATIENT).await;
    let _endless = lab.http1().await.open("/endless").await;
    lab.signal(Signal::TERM);
    lab.logged("draining").await;
    assert_eq!(lab.probe("/livez").await, 200);
    lab.signal(Signal::INT);
    lab.exit().await;
    assert!(lab.lines("hook ran").is_empty());
}

#[test]
fn bytes_that_the_client_has_yet_to_get_are_awaited_or_counted() {
    in_every_model(async |model| {
        // It fits the kernel's buffers, and not the client's alone.
        let unread = async |lab: &Lab| {
            let socket = tokio::net::TcpSocket::new_v4().unwrap();
            socket.set_recv_buffer_size(4096).unwrap();
            let mut client = crate::support::Http1::over(socket.connect(lab.addr).await.unwrap());
            let headers = ["content-length: 100000", "connection: close"];
            client.begin("POST /echo", &headers).await.unwrap();
            client.send([b'x'; 100_000]).await.unwrap();
            client.stream().readable().await.unwrap();
            client
        };
        let mut lab = model.lab(&[("BOSUN_DRAIN_TIMEOUT", "1s")]).await;
        let _never_read = unread(&lab).await;
        assert_eq!(lab.stop().await["cut_connections"], 1);

        let mut lab = model.lab(&PATIENT).await;
        let mut late = unread(&lab).await;
        lab.signal(Signal::TERM);
        assert_eq!(lab.logged("draining").await["connections"], 1);
        assert_eq!(late.reply().await.unwrap().ok().len(), 100_000);
        assert_eq!(lab.stopped().await["cut_connections"], 0);
    });
}
