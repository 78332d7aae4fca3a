//! The state machine, on a clock that the tests move.

use std::time::Duration;

use super::machine::{Action, CloseState, Facts, Machine};
use crate::net::{CloseSignal, Timeouts};
use crate::os::clock::Moment;
use crate::os::timer::Grace;
use crate::stats::Limit;

const TIMEOUTS: Timeouts = Timeouts {
    header: Duration::from_secs(10),
    io: Duration::from_secs(30),
    idle: Duration::from_secs(120),
};
const START: Duration = Duration::from_secs(1000);
const GRACE: u64 = Grace::SHORTEST.as_millis() as u64;
const NEVER: Moment = Moment::NEVER;

fn at(ms: u64) -> Moment {
    Moment::ZERO + START + Duration::from_millis(ms)
}

/// A connection that finished a request at time 0.
fn idle() -> Facts {
    Facts {
        signal: CloseSignal::None,
        signalled: at(0),
        idle_since: at(0),
        head_since: NEVER,
        stalled_since: NEVER,
        last_received: at(0),
        last_sent: at(0),
        may_stall: false,
        needs_gap: false,
    }
}

fn with(change: impl FnOnce(&mut Facts)) -> Facts {
    let mut facts = idle();
    change(&mut facts);
    facts
}

/// Each step that the machine takes while the facts stay as they are, with its time.
fn run(state: CloseState, facts: &Facts) -> Vec<(u64, Action, Option<Limit>)> {
    let (mut machine, mut now, mut steps) = (Machine::new(state), at(0), Vec::new());
    while machine.state != CloseState::Closed {
        now = now.max(machine.deadline(facts, &TIMEOUTS));
        if now == NEVER {
            break;
        }
        let step = machine.step(now, facts, &TIMEOUTS);
        let ms = now.since(at(0)).as_millis() as u64;
        steps.extend(step.map(|step| (ms, step.action, step.limit)));
    }
    steps
}

#[test]
#[rustfmt::skip]
fn every_way_to_close() {
    use Action::*;
    use CloseSignal::{Abort, Drain, Evict, Rebalance, Reconnect};
    use Limit::*;
    let busy = |signal| with(|f| (f.idle_since, f.signal) = (NEVER, signal));
    let signalled = |signal| with(|f| f.signal = signal);
    let in_head = |signal| with(|f| (f.head_since, f.signal) = (at(0), signal));
    let unread = with(|f| f.stalled_since = at(0));
    let (new, open, h2) = (CloseState::New(at(0)), CloseState::Open, CloseState::Multiplexed(NEVER));
    let lingering = |ms| CloseState::Lingering { since: at(0), quiet: Duration::from_millis(ms) };
    let shut = |ms, limit| vec![(ms + GRACE, Shutdown, limit), (ms + GRACE, Close, None)];
    let cut = |ms, limit| vec![(ms + GRACE, Close, Some(limit))];
    let goaway = |ms, limit| {
        [vec![(ms, GoAway, limit), (ms + 500, GracefulShutdown, None)], shut(ms + 2500, None)].concat()
    };

    for (case, state, facts, want) in [
        ("silent", new, idle(), shut(10_000, Some(HeaderTimeout))),
        ("unused in a drain", new, signalled(Drain), shut(500, None)),
        ("idle", open, idle(), shut(120_000, Some(IdleTimeout))),
        ("idle, asked to reconnect", open, signalled(Reconnect), shut(120_000, Some(IdleTimeout))),
        ("idle in a drain", open, signalled(Drain), shut(500, None)),
        ("evicted", open, signalled(Evict), shut(500, Some(MaxConnections))),
        ("busy in a drain", open, busy(Drain), vec![]),
        ("busy at the drain's deadline", open, busy(Abort), vec![(0, Close, Some(DrainTimeout))]),
        ("slow headers in a drain", open, in_head(Drain), cut(10_000, HeaderTimeout)),
        ("slow headers, evicted", open, in_head(Evict), cut(1000, MaxConnections)),
        ("not reading", open, unread, cut(30_000, IoTimeout)),
        ("not reading in a drain", open, Facts { signal: Drain, ..unread }, cut(30_000, IoTimeout)),
        ("a WebSocket not reading", open, Facts { may_stall: true, ..unread }, vec![]),
        ("HTTP/2, idle", h2, idle(), goaway(120_000, Some(IdleTimeout))),
        ("HTTP/2, old", CloseState::Multiplexed(at(7000)), idle(), goaway(7000, Some(MaxConnectionAge))),
        ("HTTP/2, asked to reconnect", h2, signalled(Reconnect), goaway(0, None)),
        ("tonic, old", CloseState::Multiplexed(at(0)), Facts { needs_gap: true, ..idle() }, goaway(500, Some(MaxConnectionAge))),
        ("tonic, rebalanced", h2, Facts { needs_gap: true, ..signalled(Rebalance) }, goaway(500, None)),
        ("tonic, asked to reconnect", h2, Facts { needs_gap: true, ..signalled(Reconnect) }, goaway(0, None)),
        ("tonic, busy", CloseState::Multiplexed(at(0)), Facts { needs_gap: true, ..busy(Reconnect) },
            [vec![(30_000, Ping, None)], cut(60_000, PingTimeout)].concat()),
        ("HTTP/2, slow headers", h2, in_head(CloseSignal::None), cut(10_000, HeaderTimeout)),
        ("HTTP/2, a dead peer", h2, busy(CloseSignal::None),
            [vec![(30_000, Ping, None)], cut(60_000, PingTimeout)].concat()),
        ("HTTP/2, a ping behind data", h2, with(|f| (f.idle_since, f.last_sent) = (NEVER, at(200_000))),
            [vec![(30_000, Ping, None)], cut(230_000, PingTimeout)].concat()),
        ("all delivered", lingering(0), idle(), vec![(0, Close, None)]),
        ("not delivered", lingering(0), unread, cut(30_000, IoTimeout)),
        ("still uploading", lingering(500), with(|f| f.last_received = at(4000)), vec![(4500, Close, None)]),
        ("uploading for ever", lingering(500), with(|f| f.last_received = at(99_000)), vec![(30_000, Close, None)]),
    ] {
        assert_eq!(run(state, &facts), want, "{case}");
    }
}

#[test]
fn what_arrived_during_a_pause_saves_the_peer() {
    let mut machine = Machine::new(CloseState::Open);
    let waiting = with(|facts| facts.head_since = at(0));
    assert_eq!(machine.step(at(35_000), &waiting, &TIMEOUTS), None);
    assert_eq!(machine.deadline(&waiting, &TIMEOUTS), at(36_000));
    let read = with(|facts| facts.idle_since = NEVER);
    assert_eq!(machine.deadline(&read, &TIMEOUTS), NEVER);
}

#[test]
fn a_busy_peer_that_makes_progress_is_never_closed_on() {
    let signals = [
        CloseSignal::None,
        CloseSignal::Reconnect,
        CloseSignal::Drain,
        CloseSignal::Evict,
    ];
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let states = [
            CloseState::Open,
            CloseState::Multiplexed(at(random.u64(..900_000))),
        ];
        let mut machine = Machine::new(random.choice(states).unwrap());
        let (mut ms, mut signal) = (60_000, CloseSignal::None);
        for _ in 0..100 {
            ms += random.u64(..60_000);
            signal = signal.max(random.choice(signals).unwrap());
            let progress = at(ms - random.u64(..29_000));
            let facts = with(|facts| {
                (facts.signal, facts.idle_since) = (signal, NEVER);
                match random.bool() {
                    true => facts.stalled_since = progress,
                    false => facts.last_sent = progress,
                }
            });
            let action = machine.step(at(ms), &facts, &TIMEOUTS).map(|s| s.action);
            let closes = matches!(action, Some(Action::Shutdown | Action::Close));
            assert!(!closes, "seed {seed}: {:?}, {facts:?}", machine.state);
        }
    }
}
