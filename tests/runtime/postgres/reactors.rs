//! How reactors share a pool's cap.

use bosun::testing::Postgres;
use futures_util::future::join_all;
use sqlx::Executor;

use super::{LOCKED_OUT, administer, await_processes, path, processes, spawn_with};
use crate::support::{Http1, Lab};

async fn start(postgres: &Postgres, connections: &str) -> Lab {
    let vars = [
        ("BOSUN_WORKER_THREADS", "2"),
        ("APP_CONNECTIONS", connections),
    ];
    spawn_with(postgres.url(), &vars).ready().await
}

/// This many clients on each reactor.
async fn clients(service: &Lab, count: usize) -> [Vec<Http1>; 2] {
    let mut clients = [Vec::new(), Vec::new()];
    while clients.iter().any(|own| own.len() < count) {
        let mut client = service.http1().await;
        clients[usize::from(client.handler().await == "worker-1")].push(client);
    }
    clients.map(|own| own.into_iter().take(count).collect())
}

#[tokio::test]
async fn a_stalled_reactor_holds_up_no_other_even_with_every_connection_in_its_hands() {
    let postgres = Postgres::start().unwrap();
    for held in [0, 4] {
        let service = start(&postgres, "4").await;
        let [mut stalled, mut other] = clients(&service, 4).await;
        let slow = path("SELECT pg_sleep(0.2)::text");
        join_all(stalled.iter_mut().map(|client| client.get(&slow))).await;
        let hoard = format!("GET /hoard/{held}");
        stalled[0].begin(&hoard, &[]).await.unwrap();
        service.logged("hoarding").await;
        for reply in join_all(other.iter_mut().map(|client| client.get(&slow))).await {
            reply.ok();
        }
    }
}

#[tokio::test]
async fn each_reactor_in_turn_gets_the_whole_cap_and_no_more() {
    let postgres = Postgres::start().unwrap();
    let mut holder = administer(&postgres, &[]).await;
    let service = start(&postgres, "4").await;
    for mut own in clients(&service, 6).await {
        holder.execute("SELECT pg_advisory_lock(1)").await.unwrap();
        let request = format!(
            "GET {}",
            path("SELECT pg_advisory_xact_lock_shared(1)::text")
        );
        for client in &mut own {
            client.begin(&request, &[]).await.unwrap();
        }
        await_processes(&mut holder, LOCKED_OUT, 4).await;
        // With the readiness check's, and this test's own.
        await_processes(&mut holder, "backend_type = 'client backend'", 6).await;
        assert_eq!(processes(&mut holder, LOCKED_OUT).await, 4);
        (holder.execute("SELECT pg_advisory_unlock(1)").await).unwrap();
        for client in &mut own {
            client.reply().await.unwrap().ok();
        }
    }
}

#[tokio::test]
async fn a_cap_too_small_to_divide_is_shared_without_reconnecting() {
    let postgres = Postgres::start().unwrap();
    let service = start(&postgres, "1").await;
    let (mut clients, mut processes) = (clients(&service, 1).await, Vec::new());
    for turn in 0..20 {
        let reply = clients[turn % 2][0].get("/sql/SELECT%20pg_backend_pid()::text");
        processes.push(reply.await.ok().to_owned());
    }
    processes.dedup();
    assert_eq!(processes.len(), 1);
}
