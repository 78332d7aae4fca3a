//! Readiness checks show in `/readyz` and gRPC health, and never in liveness.

use std::{
    future,
    sync::{Arc, Mutex},
};

use bosun::Error;
use tonic_health::pb::health_check_response::ServingStatus::{NotServing, Serving};

use crate::support::{self, Counter, Watch, eventually, health, probe, start};

#[derive(Clone, Copy)]
enum Database {
    Up,
    Down,
    Hanging,
    Panicking,
}

async fn check_follows(fault: Database) {
    let state = Arc::new(Mutex::new(Database::Up));
    let read = Arc::clone(&state);
    let service = start(&[], |app| {
        app.readiness("cache", || async { Ok(()) });
        app.readiness("database", move || {
            let now = *read.lock().unwrap();
            async move {
                match now {
                    Database::Up => Ok(()),
                    Database::Down => Err(Error::internal("a private detail")),
                    Database::Hanging => future::pending().await,
                    Database::Panicking => panic!("a private detail"),
                }
            }
        });
    })
    .await;
    eventually(async || probe(&service, "/readyz").await == 200).await;
    let mut watch = Watch::open(service.grpc()).await;
    assert_eq!(watch.next().await, Some(Serving));

    *state.lock().unwrap() = fault;
    assert_eq!(watch.next().await, Some(NotServing));
    let status = health(service.grpc(), "lab.v1.Lab").await.unwrap();
    assert_eq!(status, NotServing);
    let readyz = service.http().get(service.admin_url("/readyz")).send();
    let readyz = readyz.await.unwrap();
    assert_eq!(readyz.status(), 503);
    let reason = readyz.text().await.unwrap();
    assert!(reason.contains("database"), "{reason}");
    assert!(!reason.contains("private"), "{reason}");
    assert_eq!(probe(&service, "/livez").await, 200);
    support::get(service.addr(), "/json").await.ok();

    *state.lock().unwrap() = Database::Up;
    assert_eq!(watch.next().await, Some(Serving));
    assert_eq!(probe(&service, "/readyz").await, 200);
}

#[tokio::test]
async fn a_check_that_fails_hangs_or_panics_makes_the_service_unready_until_it_passes() {
    tokio::join!(
        check_follows(Database::Down),
        check_follows(Database::Hanging),
        check_follows(Database::Panicking),
    );
}

#[tokio::test]
async fn a_service_is_not_ready_before_its_checks_have_passed() {
    let service = start(&[], |app| {
        app.readiness("database", || async { Err(Error::unavailable("down")) });
    })
    .await;
    assert_eq!(probe(&service, "/readyz").await, 503);
}

#[tokio::test]
async fn checks_that_share_a_name_each_count() {
    for (failing, shown) in [(0, "postgres"), (1, "postgres #2"), (2, "postgres #3")] {
        let runs = Counter::default();
        let counted = runs.clone();
        let service = start(&[], move |app| {
            for number in 0..3 {
                let runs = counted.clone();
                app.readiness("postgres", move || {
                    runs.add();
                    future::ready(match number == failing {
                        true => Err(Error::unavailable("down")),
                        false => Ok(()),
                    })
                });
            }
        })
        .await;
        runs.reached(6).await;
        let readyz = service.http().get(service.admin_url("/readyz")).send();
        let why = readyz.await.unwrap().text().await.unwrap();
        assert_eq!(why, format!("failing checks: {shown}\n"));
    }
}
