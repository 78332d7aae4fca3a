//! The choice among addresses, on simulated time.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bosun_engine::os::clock::Moment;
use bosun_engine::os::thread::ThreadGroup;

use super::backend::EJECT_AFTER;
use super::*;
use crate::Upstream;
use crate::caller::Caller;
use crate::state::{LocalUpstream, SharedUpstream};

/// An upstream whose addresses have the ports from 0 up.
async fn upstream(pods: u16) -> Arc<SharedUpstream> {
    fastrand::seed(14);
    let all = Vec::from_iter((0..pods).map(|port| SocketAddr::from(([127, 0, 0, 1], port))));
    let shared = Upstream::new("pods").share(&[], Box::new(move |_, _| Ok(all.clone())));
    let shared = shared.unwrap();
    shared.addresses.newer_than(Moment::now()).await;
    shared
}

/// Each pod's share of 2,000 calls from `callers` callers, which never pause.
fn shares(subset: &mut Subset<()>, millis: [u64; 3], callers: usize) -> [f64; 3] {
    let (mut now, mut shares) = (Moment::now(), [0.0; 3]);
    let mut running: Vec<(Moment, Duration, Lease)> = Vec::new();
    for _ in 0..2000 {
        if running.len() == callers {
            running.sort_by_key(|call| call.0);
            let (ends, latency, lease) = running.remove(0);
            lease.backend.observe(latency);
            now = ends;
        }
        let (_, lease) = subset.pick(now, None, |()| true).unwrap();
        let pod = usize::from(lease.backend.address.port());
        let latency = Duration::from_millis(millis[pod]).mul_f64(0.7 + 0.6 * fastrand::f64());
        shares[pod] += 1.0 / 2000.0;
        running.push((now + latency, latency, lease));
    }
    shares
}

#[tokio::test]
async fn a_slow_pod_gets_few_calls_at_any_load_and_its_share_back_when_it_recovers() {
    for callers in [1, 2, 8, 64] {
        let mut subset = LocalUpstream::new(&upstream(3).await).subset();
        let even = shares(&mut subset, [10, 10, 10], callers);
        let slow = shares(&mut subset, [10, 10, 100], callers);
        let again = shares(&mut subset, [10, 10, 10], callers);
        println!("{callers} callers: {even:.3?} {slow:.3?} {again:.3?}");
        assert!(even.iter().all(|share| *share > 0.27));
        assert!(slow[2] < 0.05 && again[2] > 0.2);
    }
}

#[tokio::test]
async fn a_wide_service_has_few_connections_and_still_reaches_every_pod() {
    let settings = bosun_config::load::<()>(&Default::default(), &Default::default()).settings;
    ThreadGroup::unique().join();
    let shared = upstream(128).await;
    for (reactors, connections) in [(1, 128), (2, 256), (8, 256), (64, 256), (100, 300)] {
        let _caller = Caller::register(("wide", "1"), &settings, reactors);
        let size = LocalUpstream::new(&shared).subset_size;
        let members = |number| Subset::<()>::new(&shared.addresses, size, number).members;
        let all = Vec::from_iter((0..reactors).flat_map(members).map(|m| m.backend.address));
        assert_eq!(
            (all.len(), BTreeSet::from_iter(all).len()),
            (connections, 128)
        );
    }
}

#[tokio::test]
async fn a_reactor_whose_pods_all_fail_moves_to_others() {
    let (shared, now) = (upstream(9).await, Moment::now());
    let mut subset = Subset::<()>::new(&shared.addresses, 3, 0);
    for _ in 0..2 {
        (subset.members.iter()).for_each(|member| member.backend.unreachable(now));
        subset.update(&shared.addresses, now);
        assert!(subset.members.len() == 3 && !subset.has_ejected(now));
    }
    (subset.members.iter()).for_each(|member| member.backend.unreachable(now));
    subset.update(&shared.addresses, now);
    assert!(subset.pick(now, None, |()| true).is_some());
}

#[test]
fn ejections_lengthen_until_a_success() {
    let (backend, mut now) = (Backend::new(([127, 0, 0, 1], 1).into()), Moment::now());
    for _ in 0..2 {
        (1..EJECT_AFTER).for_each(|_| backend.failed(now));
        for seconds in [1, 2, 4, 8, 10, 10] {
            assert!(!backend.is_ejected(now));
            (0..3).for_each(|_| backend.failed(now));
            now = now + Duration::from_secs(seconds);
            assert!(backend.is_ejected(now - Duration::from_millis(1)));
        }
        backend.succeeded(now);
    }
}
