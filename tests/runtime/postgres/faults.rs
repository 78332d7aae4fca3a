//! Callers that leave, and networks that lose connections.

use bosun::testing::Postgres;
use futures_util::future::join_all;
use sqlx::Executor;
use tokio::time::sleep;

use super::{
    LOCKED_OUT, SLEEPING, administer, await_processes, only_abandoned_queries_stop, path, query,
    spawn_with, wire::Wire,
};
use crate::support::{eventually, ms, soon};

#[tokio::test]
async fn an_abandoned_query_stops_on_the_server_and_no_other_does() {
    let postgres = Postgres::start().unwrap();
    only_abandoned_queries_stop(&postgres, postgres.url()).await;
    // As on PostgreSQL 13, the server never looks whether its client is still there.
    let url = format!(
        "{}&options[client_connection_check_interval]=0",
        postgres.url()
    );
    only_abandoned_queries_stop(&postgres, &url).await;
}

#[tokio::test]
async fn a_query_stops_when_its_request_times_out() {
    let postgres = Postgres::start().unwrap();
    let mut observer = administer(&postgres, &[]).await;
    let vars = [("BOSUN_REQUEST_TIMEOUT", "2s")];
    let service = spawn_with(postgres.url(), &vars).ready().await;
    let mut client = service.ask(&path("SELECT pg_sleep(600)::text")).await;
    await_processes(&mut observer, SLEEPING, 1).await;
    client.reply().await.unwrap().problem(504);
    await_processes(&mut observer, SLEEPING, 0).await;
}

#[tokio::test]
async fn no_request_fails_after_a_nat_has_forgotten_the_idle_connections() {
    let postgres = Postgres::start().unwrap();
    let wire = Wire::to(&postgres).await;
    let service = spawn_with(&wire.url, &[]).ready().await;
    let all = || join_all((0..8).map(|_| query(&service, "SELECT pg_sleep(0.1)::text")));
    all().await;
    let keep_alive = "SELECT source FROM pg_settings WHERE name = 'tcp_keepalives_idle'";
    assert_eq!(query(&service, keep_alive).await.ok(), "session");

    wire.forget_connections();
    sleep(ms(600)).await; // Being idle is the input.
    for _ in 0..10 {
        assert_eq!(query(&service, "SELECT 'there'").await.ok(), "there");
    }
    assert!(all().await.iter().all(|reply| reply.status == 200));
}

#[tokio::test]
async fn a_transaction_on_a_forgotten_connection_frees_its_locks_and_the_pod_stays_ready() {
    let postgres = Postgres::start().unwrap();
    let mut observer = administer(&postgres, &[]).await;
    let wire = Wire::to(&postgres).await;
    let service = spawn_with(&wire.url, &[]).ready().await;
    let pool = bosun::postgres::connect(&wire.url.as_str().into()).await;
    let mut transaction = pool.unwrap().begin().await.unwrap();
    let lock = "SELECT pg_advisory_xact_lock(1)";
    transaction.execute(lock).await.unwrap();
    wire.forget_connections();
    drop(transaction);
    soon(observer.execute(lock)).await.unwrap();

    // The readiness check's first connection is still there, as far as the server knows.
    await_processes(
        &mut observer,
        "query LIKE 'SELECT current_setting(_trans%'",
        2,
    )
    .await;
    assert!(service.lines("readiness check fails").is_empty());
}

#[tokio::test]
async fn the_pool_recovers_from_a_server_that_went_silent_in_the_middle_of_queries() {
    let postgres = Postgres::start().unwrap();
    let mut observer = administer(&postgres, &[]).await;
    let wire = Wire::to(&postgres).await;
    let vars = [("BOSUN_REQUEST_TIMEOUT", "2s")];
    let service = spawn_with(&wire.url, &vars).ready().await;
    let mut clients = Vec::new();
    for _ in 0..4 {
        clients.push(service.ask(&path("SELECT pg_sleep(600)::text")).await);
    }
    await_processes(&mut observer, SLEEPING, 4).await;
    wire.go_down();
    for mut client in clients {
        client.reply().await.unwrap().problem(504);
    }
    eventually(async || service.probe("/readyz").await == 503).await;

    wire.forget_connections();
    eventually(async || query(&service, "SELECT ''").await.status == 200).await;
    let used = ["state=\"used\""];
    eventually(async || service.metric("db_client_connection_count", &used).await == 0.0).await;
    eventually(async || service.probe("/readyz").await == 200).await;
}

#[tokio::test]
async fn with_no_deadline_a_lost_reply_is_noticed_and_a_long_query_is_left_alone() {
    let postgres = Postgres::start().unwrap();
    let mut holder = administer(
        &postgres,
        &["SELECT pg_advisory_lock(n) FROM generate_series(1, 2) n"],
    )
    .await;
    let wire = Wire::to(&postgres).await;
    let run = |url: &str, sql: &'static str| {
        let url = url.into();
        tokio::spawn(async move {
            let pool = bosun::postgres::connect(&url).await.unwrap();
            pool.execute(sql).await
        })
    };
    let long = run(postgres.url(), "SELECT pg_advisory_xact_lock(1)");
    await_processes(&mut holder, LOCKED_OUT, 1).await;
    let lost = run(&wire.url, "SELECT pg_advisory_xact_lock(2)");
    await_processes(&mut holder, LOCKED_OUT, 2).await;
    wire.forget_connections();
    (holder.execute("SELECT pg_advisory_unlock(2)").await).unwrap();

    let error = soon(lost).await.unwrap().unwrap_err();
    assert_eq!(bosun::Error::from(error).status(), 503);
    (holder.execute("SELECT pg_advisory_unlock(1)").await).unwrap();
    soon(long).await.unwrap().unwrap();
}

#[tokio::test]
async fn a_queue_for_connections_that_keeps_growing_is_shed_and_not_logged() {
    let postgres = Postgres::start().unwrap();
    let service = spawn_with(postgres.url(), &[]).ready().await;
    // 200 a second arrive, and at most 40 can be served.
    let (mut clients, mut arrivals) = (Vec::new(), tokio::time::interval(ms(5)));
    let shed = async || service.metric("bosun_db_connection_shed_total", &[]).await;
    while clients.len() % 50 != 0 || shed().await == 0.0 {
        assert!(clients.len() < 900, "nothing is shed");
        arrivals.tick().await;
        clients.push(service.ask(&path("SELECT pg_sleep(0.1)::text")).await);
    }
    let mut refused = 0.0;
    for mut client in clients {
        let reply = client.reply().await.unwrap();
        if reply.status != 200 {
            reply.assert_refused();
            refused += 1.0;
        }
    }
    assert_eq!(refused, shed().await);
    assert!(service.lines("request failed").is_empty());
}
