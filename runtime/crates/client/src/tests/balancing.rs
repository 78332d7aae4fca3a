//! Both clients over several addresses, as DNS changes.

use std::io;
use std::iter::repeat_with;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use parking_lot::Mutex;
use tokio::net::TcpSocket;

use super::calls::busy;
use super::{Act, Server, check, question, until, unused_port};
use crate::balance::{Resolver, system_resolver};
use crate::{Channel, Http, Upstream};

/// A name whose addresses the test sets. Until then, DNS gives no answer.
#[derive(Clone, Default)]
struct Name {
    addresses: Arc<Mutex<Option<Vec<SocketAddr>>>>,
    lookups: Arc<Mutex<usize>>,
}

impl Name {
    fn set(&self, addresses: &[SocketAddr]) {
        *self.addresses.lock() = Some(addresses.to_vec());
    }

    fn resolver(&self) -> Resolver {
        let name = self.clone();
        Box::new(move |_, _| {
            *name.lookups.lock() += 1;
            let found = name.addresses.lock().clone();
            found.ok_or(io::Error::other("DNS is down"))
        })
    }

    /// No proxy applies to this name, and with no port, each address's own is used.
    fn upstream() -> Upstream {
        Upstream::new("catalog.localhost")
    }

    fn channel(&self) -> Channel {
        Self::upstream().grpc_with(self.resolver()).unwrap()
    }

    fn client(&self, is_grpc: bool) -> Client {
        match is_grpc {
            true => Client::Grpc(self.channel()),
            false => Client::Http(Self::upstream().http_with(self.resolver()).unwrap()),
        }
    }
}

enum Client {
    Grpc(Channel),
    Http(Http),
}

impl Client {
    async fn call(&self) -> bosun_context::error::Result<()> {
        match self {
            Self::Grpc(channel) => check(channel, question()).await?,
            Self::Http(http) => {
                // This body cannot be sent twice.
                let body = reqwest::Body::wrap(http_body_util::Full::<bytes::Bytes>::from("ahoy"));
                let response = http.post("/").body(body).send().await?;
                assert_eq!(response.error_for_status()?.text().await?, "ahoy");
            }
        }
        Ok(())
    }

    /// Calls until `server` has had one. No call may fail on the way.
    async fn reach(&self, server: &Server) {
        until(async || {
            self.call().await.unwrap();
            !server.seen().is_empty()
        })
        .await;
    }
}

async fn reach(channel: &Channel, server: &Server) {
    Client::Grpc(channel.clone()).reach(server).await;
}

async fn for_both(test: impl AsyncFn(Name, Client)) {
    let run = async |is_grpc| {
        let name = Name::default();
        test(name.clone(), name.client(is_grpc)).await;
    };
    tokio::join!(run(true), run(false));
}

fn address(socket: &TcpSocket) -> SocketAddr {
    socket.local_addr().unwrap()
}

#[tokio::test]
async fn calls_reach_every_address_that_is_up_and_none_fails_on_a_dead_one() {
    for_both(async |name, client| {
        let (a, b, dead) = (Server::start(), Server::start(), unused_port());
        name.set(&[a.address, address(&dead), b.address]);
        client.reach(&a).await;
        client.reach(&b).await;
        for _ in 0..30 {
            client.call().await.unwrap();
        }
        client.reach(&Server::on(dead)).await;
    })
    .await;
}

#[tokio::test]
async fn a_pod_that_is_ten_times_slower_gets_under_a_tenth_of_the_calls() {
    for_both(async |name, client| {
        let pods = [20, 20, 200].map(|millis| {
            let server = Server::start();
            server.will(repeat_with(|| Act::Delay(Duration::from_millis(millis))).take(1200));
            server
        });
        name.set(&pods.each_ref().map(|pod| pod.address));
        let caller = async || {
            for _ in 0..100 {
                client.call().await.unwrap();
            }
        };
        join_all(repeat_with(caller).take(12)).await;
        let calls = pods.map(|pod| pod.seen().len());
        println!("calls to each pod: {calls:?}");
        assert!(calls[2] < 120 && calls[0].min(calls[1]) > 300, "{calls:?}");
    })
    .await;
}

#[tokio::test]
async fn a_failing_pod_is_set_aside_until_it_recovers_and_opens_no_breaker() {
    for_both(async |name, client| {
        let (good, bad) = (Server::start(), Server::start());
        name.set(&[good.address, bad.address]);
        client.reach(&good).await;
        client.reach(&bad).await;
        good.seen();
        bad.will(repeat_with(busy).take(1000));
        let burst = join_all(repeat_with(|| client.call()).take(60)).await;
        let mut failed = burst.iter().filter(|call| call.is_err()).count();
        assert_eq!(failed, bad.seen().len(), "the breaker refused calls");
        failed = 0;
        for _ in 0..200 {
            failed += usize::from(client.call().await.is_err());
        }
        assert!(failed < 15 && failed == bad.seen().len(), "{failed}");
        bad.will([]);
        client.reach(&bad).await;
    })
    .await;
}

#[tokio::test]
async fn addresses_outlive_a_dns_failure_but_not_their_name() {
    for_both(async |name, client| {
        let (old, new, dead) = (Server::start(), Server::start(), unused_port());
        let error = client.call().await.unwrap_err();
        assert!(error.status() == 503 && error.to_string().contains("DNS is down"));

        // The dead address keeps lookups frequent.
        name.set(&[old.address, address(&dead)]);
        client.reach(&old).await;
        name.set(&[new.address, address(&dead)]);
        client.reach(&new).await;
        old.seen();

        *name.addresses.lock() = None;
        let lookups = *name.lookups.lock();
        until(async || {
            client.call().await.unwrap();
            *name.lookups.lock() >= lookups + 2
        })
        .await;
        assert!(old.seen().is_empty());

        name.set(&[]);
        until(async || client.call().await.is_err()).await;
        let error = client.call().await.unwrap_err();
        assert!(error.status() == 503 && error.to_string().contains("has no address"));
    })
    .await;
}

#[test]
fn the_system_gives_no_address_for_a_name_that_cannot_exist() {
    // A label this long is refused without a query.
    let found = system_resolver()(&format!("{}.invalid", "x".repeat(300)), 80);
    assert_eq!(found.unwrap(), []);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_rollout_under_load_fails_no_call_and_repeats_none() {
    let (name, mut server) = (Name::default(), Server::start());
    name.set(&[server.address]);
    let channel = name.channel();
    reach(&channel, &server).await;

    let mut scripts = vec![server.script.clone()];
    let mut calls = 0;
    for _ in 0..10 {
        let caller = |channel: Channel| async move {
            for _ in 0..20 {
                check(&channel, question()).await.unwrap();
            }
        };
        let load = try_join_all((0..8).map(|_| tokio::spawn(caller(channel.clone()))));
        calls += 8 * 20;
        until(async || !server.script.seen.lock().is_empty()).await;
        let next = Server::start();
        name.set(&[next.address]);
        scripts.push(next.script.clone());
        server = next;
        load.await.unwrap();
        until(async || {
            calls += 1;
            check(&channel, question()).await.unwrap();
            !server.script.seen.lock().is_empty()
        })
        .await;
    }
    assert_eq!(
        scripts
            .iter()
            .map(|script| script.seen.lock().len())
            .sum::<usize>(),
        calls
    );
}

#[tokio::test]
async fn the_system_resolves_names() {
    let server = Server::start();
    let channel = crate::grpc(format!("localhost:{}", server.address.port())).unwrap();
    reach(&channel, &server).await;
}
