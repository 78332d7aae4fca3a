//! What is refused under overload, and what is not. `cargo xtask soak` measures how well.

use axum::{Router, routing::get};
use e2e_driver::overload::{Load, Protocol};
use futures_util::future::join_all;
use lab::proto::lab_client::LabClient;
use tokio::time::sleep;
use tonic::Code;
use tonic_health::pb::health_check_response::ServingStatus;

use crate::support::{
    self, Counter, Gate, Http1, Http2, Lab, eventually, health, in_every_model, in_models, message,
    ms, probe, serve,
};

#[tokio::test]
async fn lasting_overload_is_shed_long_before_the_queue_is_full() {
    let lab = Lab::start(&[("BOSUN_BUSINESS_THREADS", "1")]).await;
    // Five times what the thread can do. All of it would fit the queue, and take 15 s.
    let request = async |n: u64| {
        sleep(ms(10 * n)).await;
        lab.get("/block?ms=50").await
    };
    let replies = join_all((0..300).map(request)).await;
    let (served, refused): (Vec<_>, Vec<_>) = replies.iter().partition(|r| r.status == 200);
    refused.iter().for_each(|reply| reply.assert_refused());
    assert!(refused.len() >= 100, "{} refused", refused.len());
    assert!(served.len() >= 10, "{} served", served.len());
    assert_eq!(lab.probe("/livez").await, 200);
    assert_eq!(lab.probe("/readyz").await, 200);
    lab.get("/block?ms=0").await.ok();
}

#[tokio::test]
async fn a_burst_or_a_few_long_jobs_is_not_overload() {
    let offer = async |count, path| {
        let lab = Lab::start(&[("BOSUN_BUSINESS_THREADS", "4")]).await;
        let mut clients = Vec::new();
        // Held back until all are sent, so they are one burst however slow this client is.
        lab.pause().await;
        for _ in 0..count {
            clients.push(lab.ask(path).await);
        }
        lab.signal(support::Signal::CONT);
        for mut client in clients {
            client.reply().await.unwrap().ok();
        }
    };
    tokio::join!(offer(120, "/block?ms=50"), offer(7, "/block?ms=1200"));
}

#[test]
fn requests_in_flight_are_bounded_and_health_is_never_shed() {
    in_every_model(async |model| {
        let gate = Gate::default();
        let held = gate.clone();
        let routes = Router::new().route("/hold", get(async move || held.pass().await));
        let service = serve(&model.vars(&[("BOSUN_MAX_REQUESTS", "8")]), routes).await;
        let addr = service.addr();

        // All at once, so that reactors race for the last places.
        let answered = Counter::default();
        let hold = async |_| {
            let reply = support::get(addr, "/hold").await;
            answered.add();
            reply
        };
        let (replies, ()) = tokio::join!(join_all((0..64).map(hold)), async {
            gate.entered.reached(8).await;
            answered.reached(64 - 8).await;
            support::get(addr, "/json").await.assert_refused();
            let http2 = Http2::connect(addr).await;
            http2.get("/json").await.assert_refused();
            let refusal = LabClient::new(service.grpc()).echo(message("", 0)).await;
            assert_eq!(refusal.unwrap_err().code(), Code::Unavailable);

            let status = health(service.grpc(), "").await.unwrap();
            assert_eq!(status, ServingStatus::Serving);
            assert_eq!(probe(&service, "/readyz").await, 200);
            assert_eq!(gate.entered.count(), 8);
            gate.open();
        });
        assert_eq!(replies.iter().filter(|r| r.status == 200).count(), 8);
        support::get(addr, "/json").await.ok();
    });
}

#[tokio::test]
async fn every_way_a_request_ends_frees_its_place() {
    let lab = Lab::fixture(&[("BOSUN_MAX_REQUESTS", "1"), ("BOSUN_MODEL", "pooled")]).await;
    let mut client = lab.http1().await;
    for (path, status) in [("/panic", 500), ("/fail", 500), ("/missing", 404)] {
        assert_eq!(client.get(path).await.status, status);
    }
    let _stream: Http1 = client.open("/stream").await;
    let abandoned = lab.ask("/handler/100000").await;
    lab.logged("work started").await;
    lab.get("/json").await.assert_refused();
    drop(abandoned);
    eventually(async || lab.get("/json").await.status == 200).await;
}

fn has_reactors(model: support::Model) -> bool {
    !matches!(model.name, "thread-per-connection" | "work-stealing")
}

const ONE_REACTOR: [(&str, &str); 2] = [("BOSUN_WORKER_THREADS", "1"), ("BOSUN_STALL_WARN", "30s")];

#[test]
fn a_full_reactor_sheds_and_recovers() {
    in_models(has_reactors, async |model| {
        let lab = model.lab(&ONE_REACTOR).await;
        for (protocol, path) in [
            (Protocol::Http1, "/stall"),
            (Protocol::Http2, "/stall"),
            (Protocol::Grpc, "/lab.v1.Faults/Stall"),
        ] {
            // Four times what it can do. Without shedding, the last would wait for 9 s.
            let load = Load {
                address: lab.addr.to_string(),
                protocol,
                path: path.into(),
                ms: 100,
                rate: 40,
                seconds: 3,
                patience_ms: 30_000,
            };
            let outcomes = e2e_driver::overload::run(load).await.unwrap();
            let (served, refused) = (outcomes.served.len(), outcomes.refused.len());
            assert!(served >= 10 && refused >= 40, "{served} and {refused}");
            assert_eq!(served + refused, 120);
            lab.get("/stall?ms=0").await.ok();
        }
        let shed = [r#"reason="overloaded""#];
        assert!(lab.metric("bosun_requests_refused_total", &shed).await >= 120.0);
    });
}

#[test]
fn a_burst_or_one_stall_is_not_a_reactors_overload() {
    in_models(has_reactors, async |model| {
        let lab = model.fixture(&ONE_REACTOR).await;
        let http2 = lab.http2().await;
        let mut clients = vec![lab.ask("/doze/1500").await];
        lab.logged("work started").await;
        for _ in 0..60 {
            clients.push(lab.ask("/stall?ms=20").await);
        }
        for reply in join_all((0..60).map(|_| http2.get("/stall?ms=20"))).await {
            reply.ok();
        }
        for mut client in clients {
            client.reply().await.unwrap().ok();
        }
    });
}

#[test]
fn a_handler_whose_caller_has_gone_never_starts() {
    in_models(has_reactors, async |model| {
        let lab = model.fixture(&ONE_REACTOR).await;
        let mut http2 = support::Frames::connect(lab.addr).await;
        let mut http1 = lab.http1().await;
        http1.get("/json").await.ok();
        let mut stalled = lab.ask("/doze/2000").await;
        lab.logged("work started").await;

        http1.begin("GET /doze/1", &[]).await.unwrap();
        let newcomer = lab.ask("/doze/1").await;
        for stream in (1..200).step_by(2) {
            http2.get(stream, "/doze/1").await.unwrap();
        }
        sleep(ms(200)).await;
        drop((http1, newcomer));
        let cancel = u32::from(h2::Reason::CANCEL).to_be_bytes();
        for stream in (1..200).step_by(2) {
            let reset = http2.send(support::Frame::RESET, 0, stream, &cancel);
            reset.await.unwrap();
        }

        stalled.reply().await.unwrap().ok();
        http2.get(201, "/whisper").await.unwrap();
        http2.until(support::Frame::is_ok).await;
        let mut lab = lab;
        drop((http2, stalled));
        lab.stop().await;
        assert_eq!(lab.lines("work started").len(), 1);
    });
}

#[tokio::test]
async fn a_fixed_set_of_clients_that_retry_is_not_refused_for_ever() {
    let lab = Lab::start(&[("BOSUN_BUSINESS_THREADS", "4")]).await;
    let served_in_a_row = std::cell::Cell::new(0);
    let client = async |number: u64| {
        sleep(ms(20 * number)).await;
        let mut client = lab.http1().await;
        // Each client's turn has come three times over.
        while served_in_a_row.get() < 300 {
            if client.get("/block?ms=50").await.status == 200 {
                served_in_a_row.update(|count| count + 1);
            } else {
                served_in_a_row.set(0);
                sleep(ms(50)).await;
            }
        }
    };
    support::soon(join_all((0..100).map(client))).await;
}
