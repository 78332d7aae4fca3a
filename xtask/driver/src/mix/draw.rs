//! Draws a mix from a seed.

use fastrand::Rng;

use super::{Group, Habit, Mix, Protocol};
use crate::link::Flow;

/// `lab`'s protocols.
const PROTOCOLS: [Protocol; 6] = [
    Protocol::Http1,
    Protocol::Chunked,
    Protocol::Http2,
    Protocol::Grpc,
    Protocol::GrpcStream,
    Protocol::WebSocket,
];

impl Mix {
    /// One to three groups, which together stay below the cap on connections at 256 MiB.
    pub fn from_seed(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let protocols = match rng.u8(..8) {
            0 => &[Protocol::Redis, Protocol::RedisGet][..],
            _ => &PROTOCOLS,
        };
        Self {
            round_trip_ms: pick(rng, &[0, 0, 2, 20, 50]),
            seconds: 4,
            groups: (0..rng.usize(1..=3))
                .map(|_| group(rng, protocols))
                .collect(),
        }
    }
}

fn group(rng: &mut Rng, protocols: &[Protocol]) -> Group {
    let protocol = pick(rng, protocols);
    let sizes = pick(
        rng,
        &[(100, 100_000), (50_000, 4_000_000), (1_000_000, 4_000_000)],
    );
    let (bytes, connections) = (between(rng, sizes), between(rng, (8, 1300)));
    let mut group = Group::new(protocol, connections, bytes);
    match protocol {
        Protocol::Http2 | Protocol::Grpc | Protocol::GrpcStream => {
            group.connections = between(rng, (1, 1300));
            group.streams = between(rng, (1, 1000.min(4000 / group.connections)));
        }
        // This client copies each message, so the driver would be the one to run out of memory.
        Protocol::WebSocket => group.connections = connections.min((1 << 30) / bytes),
        _ => {}
    }
    let (rate, part) = (between(rng, (20_000, 4_000_000)), rng.usize(1..bytes));
    match rng.u8(..10) {
        0 => group.habit = Habit::Quiet,
        1 => group.habit = Habit::Unread,
        2 => group.habit = Habit::Leaves(rng.u64(20..1000)),
        3 => group.up = Flow::Rate(rate),
        4 => group.down = Flow::Rate(rate),
        5 => group.up = Flow::StopsAfter(200 + part * group.streams),
        6 => group.down = Flow::StopsAfter(200 + part),
        _ => {}
    }
    group.delay_ms = pick(rng, &[0, 0, 1000]);
    group
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Every order of magnitude is as likely.
fn between(rng: &mut Rng, (least, most): (usize, usize)) -> usize {
    (least as f64 * (most as f64 / least as f64).powf(rng.f64())) as usize
}
