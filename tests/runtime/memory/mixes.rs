//! Ordinary traffic that tests the budget's rules. `cargo xtask soak mixes` searches for more.

use std::{
    io::Write,
    net::{SocketAddr, TcpListener, TcpStream},
};

use e2e_driver::{
    footprint::{self, Sampler},
    link::Flow,
    mix::{Group, Habit, Mix, Protocol::*, Tally},
};

use futures_util::future::join_all;

use super::{LIMIT, turn};
use crate::{
    kv,
    support::{Lab, eventually},
};

const MB: usize = 1_000_000;
const SHORTAGES: &str = "bosun_memory_shortages_total";

async fn start(mix: &Mix, vars: &[(&str, &str)]) -> (Lab, SocketAddr) {
    let vars = [&LIMIT, vars].concat();
    if mix.is_redis() {
        return kv::start(&vars).await;
    }
    let lab = Lab::start(&vars).await;
    let address = lab.addr;
    (lab, address)
}

/// A debug build has tens of megabytes of code resident, which the kernel would take back.
fn assert_within_the_limit(lab: &Lab, sampler: Sampler) {
    let peak = sampler.peak_mib().unwrap() - lab.resident_files_mib();
    assert!(peak < 256, "{peak} MiB");
}

/// Runs a mix until each group `is_done`. Health must answer, and memory with sockets stay in the limit.
async fn check(mix: Mix, is_done: impl Fn(&Group, Tally) -> bool) -> (Lab, Vec<Tally>) {
    check_with(&[], mix, is_done).await
}

async fn check_with(
    vars: &[(&str, &str)],
    mix: Mix,
    is_done: impl Fn(&Group, Tally) -> bool,
) -> (Lab, Vec<Tally>) {
    xtask::tools::ss().unwrap();
    let _turn = turn().await;
    let (lab, address) = start(&mix, vars).await;
    let sampler = Sampler::start(lab.pid().as_raw_pid() as u32, address.port());
    let tallies = mix
        .run_until(&address.to_string(), !mix.is_redis(), is_done)
        .await
        .unwrap();
    assert_within_the_limit(&lab, sampler);
    (lab, tallies)
}

fn mix(groups: &[Group]) -> Mix {
    Mix {
        round_trip_ms: 0,
        seconds: 2,
        groups: groups.to_vec(),
    }
}

fn each_once(group: &Group, tally: Tally) -> bool {
    tally.served >= (group.connections * group.streams) as u64
}

fn failures(tallies: &[Tally]) -> u64 {
    tallies.iter().map(|tally| tally.refused + tally.cut).sum()
}

#[tokio::test]
async fn uploads_that_fill_their_sockets() {
    check(mix(&[Group::new(Http1, 1500, MB)]), |_, tally| {
        tally.served >= 300
    })
    .await;
}

#[tokio::test]
async fn clients_that_retry_at_once_leave_the_rest_served() {
    for protocol in [Grpc, Http2] {
        let calls = Group {
            streams: 4,
            ..Group::new(protocol, 1000, MB)
        };
        let (lab, tallies) = check(mix(&[calls]), |_, tally| tally.served >= 300).await;
        assert!(tallies[0].refused > 0);
        assert!(lab.metric(SHORTAGES, &[r#"effect="refused""#]).await > 0.0);
        lab.logged("memory is short").await;
    }
}

#[tokio::test]
async fn more_retries_than_can_be_paced_are_sent_back_to_the_listener() {
    let calls = Group {
        streams: 20,
        ..Group::new(Grpc, 600, MB)
    };
    let (lab, _) = check(mix(&[calls]), |_, tally| tally.served >= 100).await;
    let closed = lab.metric("bosun_connections_closed_total", &[r#"limit="memory""#]);
    assert!(closed.await > 0.0);
    lab.logged("accepting paused").await;
}

#[tokio::test]
async fn quiet_streams_that_once_echoed_much_hold_nobody_up() {
    let quiet = Group {
        habit: Habit::Quiet,
        ..Group::new(GrpcStream, 7, 4 * MB)
    };
    let uploads = Group {
        delay_ms: 1500,
        ..Group::new(Grpc, 4, 4 * MB)
    };
    let (lab, tallies) = check(mix(&[quiet, uploads]), each_once).await;
    assert_eq!(
        (failures(&tallies), lab.metric(SHORTAGES, &[]).await),
        (0, 0.0)
    );
}

#[tokio::test]
async fn too_many_such_streams_give_way() {
    let quiet = Group {
        habit: Habit::Quiet,
        ..Group::new(GrpcStream, 30, 4 * MB)
    };
    let uploads = Group {
        delay_ms: 1500,
        ..Group::new(Grpc, 4, 4 * MB)
    };
    let (lab, _) = check(mix(&[quiet, uploads]), each_once).await;
    assert!(lab.metric(SHORTAGES, &[r#"effect="cancelled""#]).await > 0.0);
}

#[tokio::test]
async fn the_cap_on_connections_is_reached_with_a_stream_on_each() {
    let quiet = Group {
        habit: Habit::Quiet,
        ..Group::new(GrpcStream, 4090, 10)
    };
    let upload = Group {
        delay_ms: 1500,
        ..Group::new(Grpc, 1, 4 * MB)
    };
    let (lab, _) = check(mix(&[quiet, upload]), each_once).await;
    lab.mentioned("At most 4096 connections").await;
    assert_eq!(lab.metric(SHORTAGES, &[r#"effect="refused""#]).await, 0.0);
}

#[tokio::test]
async fn thousands_of_keep_alive_clients_are_not_refused_memory() {
    let (lab, _) = check(mix(&[Group::new(Http1, 4000, 10_000)]), |_, tally| {
        tally.served >= 12_000
    })
    .await;
    assert_eq!(lab.metric(SHORTAGES, &[]).await, 0.0);
}

#[tokio::test]
async fn slow_readers_of_large_values_are_all_served() {
    let readers = Group {
        habit: Habit::Quiet,
        down: Flow::Rate(MB),
        ..Group::new(RedisGet, 60, 4 * MB)
    };
    let (_, tallies) = check(mix(&[readers]), each_once).await;
    assert_eq!(failures(&tallies), 0);
}

#[tokio::test]
async fn fast_calls_pass_slow_uploads_that_have_reserved_the_budget() {
    let slow = Group {
        up: Flow::Rate(80_000),
        ..Group::new(Http1, 60, 4 * MB)
    };
    let fast = Group {
        delay_ms: 1000,
        ..Group::new(Grpc, 1, 4 * MB)
    };
    let mix = Mix {
        round_trip_ms: 20,
        ..mix(&[slow, fast])
    };
    let (_, tallies) = check(mix, |group, tally| {
        group.protocol == Http1 || tally.served >= 10
    })
    .await;
    assert_eq!((tallies[0].served, failures(&tallies)), (0, 0));
}

#[tokio::test]
async fn each_message_of_a_stream_keeps_its_place_in_the_queue() {
    let groups = [Group::new(GrpcStream, 12, MB), Group::new(Grpc, 36, 3 * MB)];
    let (lab, tallies) = check(mix(&groups), |_, tally| tally.served >= 50).await;
    // One that lost its place would wait more than once.
    let waits = lab.metric(SHORTAGES, &[]).await;
    let begun = tallies[0].served + tallies[1].served + 2 * 48;
    assert!(
        0.0 < waits && waits <= begun as f64,
        "{waits} waits for {begun} messages"
    );
    assert_eq!(failures(&tallies), 0);
}

#[tokio::test]
async fn busy_streams_never_wait_for_each_others_buffers() {
    let call = Group {
        delay_ms: 1000,
        ..Group::new(Grpc, 1, 4 * MB)
    };
    let is_done = |group: &Group, tally: Tally| tally.served >= 4 * group.connections as u64;
    let (lab, _) = check(mix(&[Group::new(GrpcStream, 70, MB), call]), is_done).await;
    // At a standstill they would be taken for stalled.
    assert_eq!(lab.metric(SHORTAGES, &[r#"effect="cancelled""#]).await, 0.0);
}

#[tokio::test]
async fn pipelined_requests_whose_answers_are_never_read() {
    xtask::tools::ss().unwrap();
    let _turn = turn().await;
    let lab = Lab::start(&LIMIT).await;
    let sampler = Sampler::start(lab.pid().as_raw_pid() as u32, lab.addr.port());
    let head = "POST /echo HTTP/1.1\r\nhost: a\r\ncontent-length: 60000\r\n\r\n";
    let request = head.to_owned() + &"x".repeat(60_000);
    let flood = async |_| {
        let mut client = lab.http1().await;
        while client.send(&request).await.is_ok() {}
    };
    let cancelled = async || lab.metric(SHORTAGES, &[r#"effect="cancelled""#]).await > 100.0;
    tokio::select! {
        _ = join_all((0..800).map(flood)) => {}
        () = eventually(cancelled) => {}
    }
    assert_within_the_limit(&lab, sampler);
}

/// Each of these once failed `cargo xtask soak mixes`.
#[tokio::test]
async fn seeds_that_found_a_fault() {
    for seed in [69, 90, 94] {
        check(Mix::from_seed(seed), |_, _| true).await;
    }
}

/// The ring reads ahead of uploads that then have to wait.
#[tokio::test]
async fn a_seed_that_found_a_fault_on_io_uring() {
    let vars = [("BOSUN_IO", "io-uring")];
    check_with(&vars, Mix::from_seed(146), |_, _| true).await;
}

#[test]
fn the_sampler_counts_a_socket_from_when_it_is_accepted() {
    xtask::tools::ss().unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let mut client = TcpStream::connect(address).unwrap();
    client.write_all(&[0; 10_000]).unwrap();
    assert_eq!(footprint::sockets(address.port()).unwrap(), 0);

    let (accepted, _) = listener.accept().unwrap();
    let arrived = accepted.peek(&mut [0; 10_000]).unwrap();
    assert!(footprint::sockets(address.port()).unwrap() >= arrived as u64);
}

#[tokio::test]
async fn thousands_of_busy_http2_connections() {
    check(mix(&[Group::new(Grpc, 4000, 60_000)]), |_, tally| {
        tally.served >= 4000
    })
    .await;
}
