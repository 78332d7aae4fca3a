//! What is refused under overload, and what is not. `cargo xtask soak` measures how well.

use axum::{Router, routing::get};
use futures_util::future::join_all;
use lab::proto::lab_client::LabClient;
use tokio::time::sleep;
use tonic::Code;
use tonic_health::pb::health_check_response::ServingStatus;

use crate::support::{
    self, Gate, Http1, Http2, Lab, Tally, eventually, health, in_every_model, message, ms, probe,
    serve,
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
        let answered = Tally::default();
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
