//! Mixes of clients, drawn from a seed or written out, that run against `lab` or `kv`.
//!
//! Clients retry at once. Every answer must be an exact echo or a refusal, and gRPC health must
//! answer throughout. The caller checks the service's memory.

mod draw;
mod exchange;

use std::{cell::Cell, future::pending, time::Duration};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};

use self::exchange::{Connection, Outcome, Payload};
use crate::{
    client,
    link::{Flow, Link},
};

/// A wait for memory is bounded by less.
const LONGEST_OVERTIME: Duration = Duration::from_secs(45);

/// Groups of clients that run at the same time.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Mix {
    /// The round trip of every client.
    pub round_trip_ms: u64,
    /// It runs on after this until each group that nothing impairs has been served.
    pub seconds: u64,
    /// Either all of them speak Redis, or none.
    pub groups: Vec<Group>,
}

/// Clients that all behave alike.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Group {
    /// What they speak.
    pub protocol: Protocol,
    /// How many there are.
    pub connections: usize,
    /// How many exchanges each has at once, over HTTP/2.
    pub streams: usize,
    /// The size of each message.
    pub bytes: usize,
    /// What they do.
    pub habit: Habit,
    /// How their requests move.
    pub up: Flow,
    /// How their answers move.
    pub down: Flow,
    /// How long after the start they connect.
    pub delay_ms: u64,
}

/// A way to have a message echoed.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Protocol {
    /// `POST /echo`.
    Http1,
    /// The same, with no `Content-Length`.
    Chunked,
    /// The same over HTTP/2.
    Http2,
    /// `Echo`.
    Grpc,
    /// One message after another on a `Chat` stream.
    GrpcStream,
    /// `/ws`.
    WebSocket,
    /// `SET` and then `GET`, for `kv`.
    Redis,
    /// `GET` alone, of a value that has been set.
    RedisGet,
}

/// What a client does with its connection or stream.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Habit {
    /// One exchange after another.
    Eager,
    /// One exchange, and then it stays open.
    Quiet,
    /// It sends a message and never reads the answer.
    Unread,
    /// It gives up on each exchange after this many milliseconds.
    Leaves(u64),
}

/// What became of a group's exchanges.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Tally {
    /// Echoed.
    pub served: u64,
    /// Answered with 503, `UNAVAILABLE` or `RESOURCE_EXHAUSTED`.
    pub refused: u64,
    /// Reset, closed on, or answered with 408.
    pub cut: u64,
    /// The time that the served ones took together.
    pub served_seconds: f64,
}

impl Group {
    /// Eager clients that nothing impairs, with one stream each.
    pub fn new(protocol: Protocol, connections: usize, bytes: usize) -> Self {
        let (streams, habit, up, down) = (1, Habit::Eager, Flow::Free, Flow::Free);
        Self {
            protocol,
            connections,
            streams,
            bytes,
            habit,
            up,
            down,
            delay_ms: 0,
        }
    }

    fn must_be_served(&self) -> bool {
        matches!(self.habit, Habit::Eager | Habit::Quiet) && [self.up, self.down] == [Flow::Free; 2]
    }
}

impl Mix {
    /// Whether it is for `kv`.
    pub fn is_redis(&self) -> bool {
        (self.groups.iter())
            .any(|group| matches!(group.protocol, Protocol::Redis | Protocol::RedisGet))
    }

    /// Runs it against the service at `address`, and returns a tally for each group.
    ///
    /// Links' tasks stay on the runtime, and keep their connections, until that is dropped.
    pub async fn run(&self, address: &str, checks_health: bool) -> Result<Vec<Tally>> {
        let is_done = |group: &Group, tally: Tally| !group.must_be_served() || tally.served > 0;
        self.run_until(address, checks_health, is_done).await
    }

    /// The same, but it runs on until each group `is_done`.
    pub async fn run_until(
        &self,
        address: &str,
        checks_health: bool,
        is_done: impl Fn(&Group, Tally) -> bool,
    ) -> Result<Vec<Tally>> {
        let tallies = Vec::from_iter(self.groups.iter().map(|_| Cell::new(Tally::default())));
        let groups = || self.groups.iter().zip(&tallies);
        let load =
            try_join_all(groups().map(|(group, tally)| self.run_group(group, tally, address)));
        let health = async {
            if !checks_health {
                return pending().await;
            }
            loop {
                let checked = timeout(Duration::from_secs(10), check_health(address)).await;
                checked
                    .context("no answer")
                    .flatten()
                    .context("gRPC health failed")?;
                sleep(Duration::from_millis(200)).await;
            }
        };
        let end = async {
            sleep(Duration::from_secs(self.seconds)).await;
            let limit = Instant::now() + LONGEST_OVERTIME;
            while let Some((group, tally)) =
                groups().find(|(group, tally)| !is_done(group, tally.get()))
            {
                ensure!(
                    Instant::now() < limit,
                    "not served in time: {group:?}, {:?}",
                    tally.get()
                );
                sleep(Duration::from_millis(100)).await;
            }
            Ok(())
        };
        tokio::select! {
            ended = load => ended.map(drop),
            ended = health => ended,
            ended = end => ended,
        }?;
        Ok(tallies.into_iter().map(Cell::into_inner).collect())
    }

    async fn run_group(&self, group: &Group, tally: &Cell<Tally>, address: &str) -> Result<()> {
        let link = Link {
            round_trip: Duration::from_millis(self.round_trip_ms),
            up: group.up,
            down: group.down,
            capacity: ((128 << 20) / group.connections).min(32 << 20),
        };
        let payload = Payload::new(group);
        if group.protocol == Protocol::RedisGet {
            payload.store(address).await?;
        }
        sleep(Duration::from_millis(group.delay_ms)).await;
        let client = async |_| -> Result<()> {
            loop {
                let connection =
                    Connection::open(group.protocol, link.connect(address).await?).await;
                let Some(connection) = connection else {
                    count(tally, Outcome::Cut, Instant::now());
                    continue;
                };
                let streams = connection.streams(group.streams).into_iter();
                try_join_all(streams.map(|stream| run_stream(stream, group, &payload, tally)))
                    .await?;
            }
        };
        try_join_all((0..group.connections).map(client))
            .await
            .map(drop)
    }
}

/// Returns when its connection is of no more use.
async fn run_stream(
    mut stream: Connection,
    group: &Group,
    payload: &Payload,
    tally: &Cell<Tally>,
) -> Result<()> {
    loop {
        let (started, exchange) = (
            Instant::now(),
            stream.exchange(payload, group.habit != Habit::Unread),
        );
        let outcome = match group.habit {
            Habit::Leaves(after) => timeout(Duration::from_millis(after), exchange).await.ok(),
            _ => Some(exchange.await),
        };
        let outcome = outcome.transpose().with_context(|| format!("{group:?}"))?;
        outcome.inspect(|&outcome| count(tally, outcome, started));
        if outcome == Some(Outcome::Served) && group.habit == Habit::Quiet {
            return pending().await;
        }
        if !stream.goes_on(outcome == Some(Outcome::Served)).await {
            return Ok(());
        }
    }
}

fn count(tally: &Cell<Tally>, outcome: Outcome, started: Instant) {
    let mut new = tally.get();
    match outcome {
        Outcome::Served => {
            new.served += 1;
            new.served_seconds += started.elapsed().as_secs_f64();
        }
        Outcome::Refused => new.refused += 1,
        Outcome::Cut => new.cut += 1,
    }
    tally.set(new);
}

async fn check_health(address: &str) -> Result<()> {
    let mut http2 = client::http2(address).await?;
    let (response, mut body) =
        http2.send_request(client::call("/grpc.health.v1.Health/Check"), false)?;
    body.send_data(vec![0; 5].into(), true)?;
    let code = client::reply(response).await?.code()?;
    ensure!(code == 0, "it answered {code}");
    Ok(())
}
