//! Periodic, long-running and run-to-completion tasks. None fails in silence.

use std::{thread, time::Instant};

use axum::{Router, routing::get};
use tokio::time::sleep;

use crate::support::{self, Counter, Gate, Lab, command, eventually, in_every_model, ms, start};

#[tokio::test]
async fn a_periodic_task_runs_on_its_own_thread_never_overlaps_and_stops_with_the_service() {
    let (begun, ended) = (Counter::default(), Counter::default());
    let (begins, ends) = (begun.clone(), ended.clone());
    let started = Instant::now();
    let service = start(&[], |app| {
        app.every("slow", ms(10), move || {
            let (begins, ends) = (begins.clone(), ends.clone());
            async move {
                assert_eq!(thread::current().name(), Some("task-slow"));
                begins.add();
                sleep(ms(50)).await;
                ends.add();
                Ok(())
            }
        });
    })
    .await;
    ended.reached(4).await;
    assert!(started.elapsed() >= ms(200));
    service.stop().await.unwrap();
    assert_eq!(begun.count(), ended.count(), "a run was cut short");
}

#[tokio::test]
async fn a_failed_run_is_logged_and_the_next_one_comes() {
    for fault in ["tick-fails", "tick-panics"] {
        let lab = Lab::fixture(&[("APP_FAULT", fault)]).await;
        eventually(async || lab.lines("about to go wrong").len() >= 3).await;
        assert_eq!(lab.mentioned("the disk is on fire").await["level"], "ERROR");
        lab.mentioned("faulty").await;
        assert_eq!(lab.probe("/livez").await, 200);
    }
}

#[tokio::test]
async fn a_task_hears_the_request_to_stop_while_the_service_still_serves() {
    let heard = Counter::default();
    let hears = heard.clone();
    let service = start(&[("BOSUN_DRAIN_DELAY", "1h")], |app| {
        let drain = app.drain();
        app.http(Router::new().route("/", get(async || "ahoy")));
        app.spawn("poller", async move {
            drain.requested().await;
            assert!(!drain.is_started());
            hears.add();
            Ok(())
        });
    })
    .await;
    let (client, url) = (service.http(), service.url("/"));
    drop(service);
    heard.reached(1).await;
    assert_eq!(client.get(url).send().await.unwrap().status(), 200);
}

#[tokio::test]
async fn a_long_running_task_hears_the_drain_and_is_awaited_before_the_hooks() {
    let (finished, in_order) = (Counter::default(), Counter::default());
    let confirm = in_order.clone();
    let service = start(&[], |app| {
        let (drain, finishes) = (app.drain(), finished.clone());
        assert!(!drain.is_started());
        app.spawn("consumer", async move {
            drain.started().await;
            assert!(drain.is_started());
            sleep(ms(200)).await;
            finishes.add();
            Ok(())
        });
        app.on_shutdown("check", async move {
            assert_eq!(finished.count(), 1);
            confirm.add();
            Ok(())
        });
    })
    .await;
    service.stop().await.unwrap();
    assert_eq!(in_order.count(), 1);
}

#[tokio::test]
async fn a_failed_long_running_task_is_logged_by_name_and_stops_the_service() {
    for fault in ["task-fails", "task-panics"] {
        let mut lab = Lab::spawn(command(Lab::FIXTURE, &[("APP_FAULT", fault)]));
        assert_eq!(lab.exit().await.code(), Some(1));
        assert_eq!(lab.mentioned("the disk is on fire").await["level"], "ERROR");
        lab.mentioned("faulty").await;
    }
}

#[tokio::test]
async fn a_task_that_ignores_the_drain_is_cut_and_counted() {
    let vars = [("APP_FAULT", "task-hangs"), ("BOSUN_DRAIN_TIMEOUT", "1s")];
    assert_eq!(Lab::fixture(&vars).await.stop().await["cut_tasks"], 1);
}

#[test]
fn a_task_finishes_after_its_client_hangs_up_and_the_drain_awaits_it() {
    in_every_model(async |model| {
        let mut lab = model.fixture(&[]).await;
        let mut client = lab.http1().await;
        let id = ["x-request-id: order-7"];
        client.begin("GET /task/1500", &id).await.unwrap();
        lab.logged("work started").await;
        drop(client);
        assert_eq!(lab.stop().await["cut_tasks"], 0);
        assert_eq!(lab.logged("work finished").await["request_id"], "order-7");
    });
}

#[tokio::test]
async fn a_task_that_fails_with_nobody_waiting_is_logged() {
    let lab = Lab::fixture(&[]).await;
    let client = lab.ask("/doomed-task/500").await;
    let started = lab.logged("work started").await;
    drop(client);
    let failure = lab.mentioned("the disk is on fire").await;
    assert_eq!(failure["request_id"], started["request_id"]);
}

#[tokio::test]
async fn a_task_is_free_of_its_requests_deadline() {
    let (gate, done) = (Gate::default(), Counter::default());
    let (held, counted) = (gate.clone(), done.clone());
    let service = start(&[("BOSUN_REQUEST_TIMEOUT", "300ms")], |app| {
        let (tasks, pool) = (app.tasks(), app.business());
        let order = async move || {
            let work = async move {
                held.pass().await;
                assert_eq!(bosun::deadline(), None);
                Ok(pool.run(move || counted.add()).await?)
            };
            tasks.finish(work).await
        };
        app.http(Router::new().route("/order", get(order)));
    })
    .await;
    support::get(service.addr(), "/order").await.problem(504);
    gate.open();
    done.reached(1).await;
}
