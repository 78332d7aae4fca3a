//! gRPC over several addresses, as DNS changes.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use tonic::Code;

use super::{Server, check, question, until, unused_port};
use crate::client::grpc::Resolver;
use crate::client::{self, Channel, Upstream};

/// A name whose addresses the test sets. With none, lookups fail.
#[derive(Clone, Default)]
struct Name(Arc<Mutex<Vec<SocketAddr>>>);

impl Name {
    fn set(&self, addresses: &[SocketAddr]) {
        *self.0.lock() = addresses.to_vec();
    }

    fn channel(&self) -> Channel {
        let name = self.clone();
        let resolver: Resolver = Box::new(move |_, _| {
            let found = Some(name.0.lock().clone()).filter(|addresses| !addresses.is_empty());
            Box::pin(async { found.ok_or(io::Error::other("no such name")) })
        });
        let (target, tls) = Upstream::new("catalog:7070").prepare(&[]).unwrap();
        Channel::new(target, tls, Duration::from_secs(60), resolver).unwrap()
    }
}

/// Calls until `server` has had one. No call may fail on the way.
async fn reach(channel: &Channel, server: &Server) {
    until(async || {
        check(channel, question()).await.unwrap();
        !server.seen().is_empty()
    })
    .await;
}

#[tokio::test]
async fn calls_take_turns_over_the_addresses_that_are_up() {
    let (name, a, b, dead) = (
        Name::default(),
        Server::start(),
        Server::start(),
        unused_port(),
    );
    name.set(&[a.address, dead.local_addr().unwrap(), b.address]);
    let channel = name.channel();
    reach(&channel, &a).await;
    reach(&channel, &b).await;
    a.seen();
    for _ in 0..20 {
        check(&channel, question()).await.unwrap();
    }
    let seen = a.seen();
    assert_eq!((seen.len(), b.seen().len()), (10, 10));
    assert_eq!(seen[0].uri.authority().unwrap(), "catalog:7070");
    reach(&channel, &Server::on(dead)).await;
}

#[tokio::test]
async fn the_channel_follows_dns_and_outlives_its_failure() {
    let (name, old, new) = (Name::default(), Server::start(), Server::start());
    let channel = name.channel();
    let status = check(&channel, question()).await.unwrap_err();
    assert!(
        status.code() == Code::Unavailable
            && crate::Error::from(status)
                .to_string()
                .contains("no such name")
    );

    // The dead address keeps lookups frequent.
    let dead = unused_port();
    name.set(&[old.address, dead.local_addr().unwrap()]);
    reach(&channel, &old).await;
    name.set(&[new.address]);
    reach(&channel, &new).await;
    old.seen();
    name.set(&[]);
    for _ in 0..10 {
        check(&channel, question()).await.unwrap();
    }
    assert_eq!((old.seen().len(), new.seen().len()), (0, 10));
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
    let channel = client::grpc(format!("localhost:{}", server.address.port())).unwrap();
    reach(&channel, &server).await;
}
