//! Offers the business pool five times what it can do, from clients that give up after a second.
//!
//! Requests leave on a schedule, whatever became of earlier ones, as a crowd's do. Jobs sleep, so
//! capacity is known exactly and the clients take no CPU from it.

use std::{
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use super::{
    client::{Client, sleep_until},
    lab::Lab,
    percentile,
};

const THREADS: u32 = 4;
const JOB_MS: u32 = 50;
const CAPACITY_A_SECOND: u32 = THREADS * 1000 / JOB_MS;
const OFFERED_A_SECOND: u32 = 5 * CAPACITY_A_SECOND;
const SECONDS: u32 = 30;
const PATIENCE: Duration = Duration::from_secs(1);
/// They take turns. There are enough that each has given up before its next turn.
const CLIENTS: u32 = OFFERED_A_SECOND * 5 / 4;

/// A request's status, if it got one in time, and how long it took.
type Outcome = (Option<u16>, Duration);

pub(super) fn run(program: &Path) -> Result<()> {
    let lab = Lab::start(program, &[("BOSUN_BUSINESS_THREADS", &THREADS.to_string())])?;
    let (addr, start) = (lab.addr, Instant::now() + Duration::from_secs(1));
    let client = |first: u32| -> Vec<Outcome> {
        let mut client = Client::new(addr, PATIENCE);
        let turns = (first..OFFERED_A_SECOND * SECONDS).step_by(CLIENTS as usize);
        let take_turn = |turn| {
            sleep_until(start + Duration::from_secs(1) * turn / OFFERED_A_SECOND);
            let sent = Instant::now();
            let status = client.get(&format!("/block?ms={JOB_MS}")).ok();
            let took = sent.elapsed();
            (status.filter(|_| took <= PATIENCE), took)
        };
        turns.map(take_turn).collect()
    };
    let outcomes: Vec<Outcome> = thread::scope(|scope| {
        let spawn = |first| scope.spawn(move || client(first));
        let clients: Vec<_> = (0..CLIENTS).map(spawn).collect();
        let joined = clients.into_iter().map(|client| client.join());
        joined.flatten().flatten().collect()
    });
    lab.stop()?;

    let times = |status| -> Vec<Duration> {
        let matching = outcomes.iter().filter(|outcome| outcome.0 == Some(status));
        matching.map(|outcome| outcome.1).collect()
    };
    let (mut served, mut refused) = (times(200), times(503));
    let useful = 100.0 * served.len() as f64 / f64::from(CAPACITY_A_SECOND * SECONDS);
    let quick = refused.iter().filter(|took| took.as_millis() < 10).count();
    let quick = 100.0 * quick as f64 / refused.len() as f64;
    let spread = |times: &mut [Duration]| {
        let [median, p99] = [50, 99].map(|percent| percentile(times, percent));
        format!("{} (median {median:.1?}, p99 {p99:.1?})", times.len())
    };
    println!("offered  {OFFERED_A_SECOND}/s for {SECONDS} s; capacity is {CAPACITY_A_SECOND}/s");
    println!("served   {}: {useful:.1}% of capacity", spread(&mut served));
    println!("refused  {}: {quick:.1}% under 10 ms", spread(&mut refused));
    println!("gave up  {}", outcomes.len() - served.len() - refused.len());
    ensure!(useful >= 90.0, "useful throughput is under 90% of capacity");
    ensure!(quick > 50.0, "most refusals took 10 ms or more");
    Ok(())
}
