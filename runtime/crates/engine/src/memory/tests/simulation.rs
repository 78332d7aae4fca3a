//! Random mixes of peers on a paused clock, and the budget's five rules as checks on each.

use std::cell::Cell;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use fastrand::Rng;
use tokio::task::{JoinSet, LocalSet};
use tokio::time::{sleep, timeout};

use super::{MIB, PLANNED, budget};
use crate::memory::monitor::{TICK, tend};
use crate::memory::reservation::{PACE_PERIOD, PERIODS};
use crate::memory::usage::PATIENCE;
use crate::memory::{
    Account, Backlog, Budget, Kind, LONGEST_WAIT, Progress, Reservation, SMALL_MESSAGE, Shortage,
    Stall,
};
use crate::os::clock::Moment;

const MIXES: u64 = 2000;
/// The bytes that a peer can make Bosun hold while a message waits.
const BACKLOG: usize = 64 * 1024;
/// A transfer is this many steps.
const STEPS: usize = 4;

#[derive(Clone, Copy, Debug)]
struct Peer {
    arrives: Duration,
    length: usize,
    /// The time for each step of the upload, and of the download.
    up: Duration,
    down: Duration,
    /// The peer stops for good before this step. The download's steps follow the upload's.
    stops_at: Option<usize>,
    handler: Duration,
    leaves: Duration,
}

impl Peer {
    fn draw(rng: &mut Rng, others: &Self) -> Self {
        // Peers come in crowds that behave alike.
        if rng.u8(..8) > 0 {
            return Self {
                arrives: others.arrives + millis(rng.u64(..20)),
                ..*others
            };
        }
        let mut pick = |choices: &[u64]| millis(choices[rng.usize(..choices.len())]);
        let paces = [1, 1, 1, 50, 700, 2500];
        let (arrives, up, down) = (pick(&[0, 0, 900, 5000]), pick(&paces), pick(&paces));
        let (handler, leaves) = (pick(&[0, 0, 10, 2000]), pick(&[300, 4000, 45_000, 45_000]));
        let length = [20_000, 70_000, 300_000, MIB, MIB, 4 * MIB][rng.usize(..6)];
        let stops_at = (rng.u8(..4) == 0).then(|| rng.usize(1..2 * STEPS));
        Self {
            arrives,
            length,
            up,
            down,
            stops_at,
            handler,
            leaves,
        }
    }

    fn eager(arrives: Duration) -> Self {
        let (up, down, handler, leaves) = (millis(1), millis(1), millis(0), millis(45_000));
        Self {
            arrives,
            length: MIB,
            up,
            down,
            stops_at: None,
            handler,
            leaves,
        }
    }

    fn is_prompt(&self) -> bool {
        self.up < PACE_PERIOD / PERIODS as u32
    }
}

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// What really happens, counted apart from the budget.
#[derive(Default)]
struct World {
    bytes: Cell<usize>,
    peak: Cell<usize>,
    /// Indexed by [`Shortage`].
    shortages: [Cell<u64>; 3],
    /// The arrival time of the last message that was admitted at its first attempt.
    last_admitted: Cell<Option<Moment>>,
}

impl World {
    fn saw(&self, effect: Shortage) {
        self.shortages[effect as usize].update(|count| count + 1);
    }
}

/// Counts bytes as allocated, until it is dropped.
struct Real<'a>(&'a World, usize);

impl Real<'_> {
    fn set(&mut self, bytes: usize) {
        self.0.bytes.update(|sum| sum - self.1 + bytes);
        self.0.peak.update(|peak| peak.max(self.0.bytes.get()));
        self.1 = bytes;
    }
}

impl Drop for Real<'_> {
    fn drop(&mut self) {
        self.set(0);
    }
}

/// One echo, as a protocol would carry it out. Returns the wait, if the peer was served.
async fn exchange(
    peer: Peer,
    account: &Arc<Account>,
    is_alone: bool,
    world: &World,
) -> Option<Duration> {
    let (budget, length) = (account.budget(), peer.length);
    let (mut reservation, mut stall, mut real) =
        (Reservation::new(account), Stall::default(), Real(world, 0));
    let backlog = |_: &_| Backlog {
        in_process: 0,
        in_socket: BACKLOG,
    };
    let (mut waited, mut seen) = (Duration::ZERO, 0);
    for step in 0..2 * STEPS {
        let pace = if step < STEPS { peer.up } else { peer.down };
        let (since, mut delay) = (
            Moment::now(),
            pin!(async {
                match peer.stops_at == Some(step) {
                    true => pending().await,
                    false if step > 0 => sleep(pace).await,
                    false => {}
                }
            }),
        );
        let has_moved = poll_fn(|cx| {
            if delay.as_mut().poll(cx).is_ready() {
                return Poll::Ready(true);
            }
            reservation.watch_pace(cx, backlog);
            stall.poll_cancelled(cx, budget, real.1).map(|()| false)
        });
        if !has_moved.await {
            let is_dripping = length / STEPS < 16 * 1024;
            assert!(
                is_dripping || Moment::now().since(since) >= PATIENCE,
                "{peer:?} was moving"
            );
            world.saw(Shortage::Cancelled);
            return None;
        }
        stall.moved(length / STEPS);
        if step >= STEPS {
            continue;
        }

        let (asked, mut has_waited) = (Moment::now(), false);
        let message = Progress {
            seen: length / STEPS * (step + 1),
            length,
        };
        let turn = poll_fn(|cx| {
            let turn = reservation.poll_admit(cx, message, step == 0, backlog);
            if turn.is_pending() && !std::mem::replace(&mut has_waited, true) {
                assert!(length > SMALL_MESSAGE, "a small message waited");
                assert!(
                    step == 0 || !peer.is_prompt(),
                    "{peer:?} was held back after it had started"
                );
                world.saw(Shortage::Waited);
                real.set(seen + BACKLOG);
                stall.clear();
            }
            turn
        });
        let turn = turn.await;
        waited += Moment::now().since(asked);
        assert!(
            Moment::now().since(asked) <= LONGEST_WAIT + 2 * TICK,
            "{peer:?} waited too long"
        );
        if turn.is_err() {
            assert!(step == 0 || !peer.is_prompt() || length <= SMALL_MESSAGE);
            world.saw(Shortage::Refused);
            return None;
        }
        if step == 0 && length > SMALL_MESSAGE && is_alone {
            let last = world.last_admitted.replace(Some(asked));
            assert!(last <= Some(asked), "{peer:?} was overtaken");
        }
        seen = message.seen;
        real.set(seen);
        if seen == length {
            real.set(if length > SMALL_MESSAGE {
                2 * length
            } else {
                length
            });
            sleep(peer.handler).await;
            // The response takes the place of the request.
            reservation.handled(length);
            real.set(length);
        }
    }
    Some(waited)
}

/// Runs each crowd's peers, on connections of their own or on one, and checks the rules.
async fn run(peers: &[(Peer, Option<usize>)]) -> Vec<Option<Duration>> {
    let (budget, world) = (budget(), Rc::<World>::default());
    let shared = [(); 2].map(|()| Account::new(&budget, 0));
    let mut tasks = JoinSet::new();
    for (index, &(peer, connection)) in peers.iter().enumerate() {
        let account =
            connection.map_or_else(|| Account::new(&budget, 0), |own| Arc::clone(&shared[own]));
        let world = Rc::clone(&world);
        tasks.spawn_local(async move {
            sleep(peer.arrives).await;
            let _state = account.charge(Kind::Overhead, 4096);
            let served = timeout(
                peer.leaves,
                exchange(peer, &account, connection.is_none(), &world),
            );
            (index, served.await.ok().flatten())
        });
    }
    let monitor = async {
        loop {
            sleep(TICK).await;
            tend(&budget);
        }
    };
    let mut outcomes = tokio::select! {
        outcomes = tasks.join_all() => outcomes,
        never = monitor => never,
    };
    check_end(&budget, &world);
    outcomes.sort();
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

fn check_end(budget: &Budget, world: &World) {
    // The rest of the limit is the process's own.
    assert!(
        world.peak.get() <= 2 * PLANNED / 16 * 15,
        "{} bytes at the peak",
        world.peak.get()
    );
    let usage = budget.usage();
    assert_eq!(
        (usage.promised, usage.lendable, budget.waiting()),
        (0, 0, 0)
    );
    assert!(
        usage.used() < MIB / 2 && budget.stalled.lock().is_empty(),
        "{usage:?} is left"
    );
    let [waited, refused, cancelled] = Shortage::ALL.map(|effect| budget.shortages(effect));
    let seen = world.shortages.each_ref().map(Cell::get);
    assert!(waited >= seen[0] && refused + cancelled >= seen[1] + seen[2] && cancelled >= seen[2]);
}

#[tokio::test(start_paused = true)]
async fn random_mixes_keep_the_rules() {
    let (mut waits, mut failures) = (0, 0);
    for seed in 0..MIXES {
        println!("seed {seed}");
        let (rng, mut last) = (&mut Rng::with_seed(seed), (Peer::eager(millis(0)), None));
        let mut peers = Vec::from_iter((0..rng.usize(1..100)).map(|_| {
            let connection = if rng.u8(..8) > 0 {
                last.1
            } else {
                rng.bool().then(|| rng.usize(..2))
            };
            last = (Peer::draw(rng, &last.0), connection);
            last
        }));
        // Whatever came before, a client that arrives after all others have ended is served.
        peers.push((Peer::eager(millis(44_000)), None));
        let outcomes = LocalSet::new().run_until(run(&peers)).await;
        assert!(outcomes[peers.len() - 1].is_some());
        waits += outcomes
            .iter()
            .flatten()
            .filter(|waited| !waited.is_zero())
            .count();
        failures += outcomes.iter().filter(|outcome| outcome.is_none()).count();
    }
    assert!(
        waits > 1000 && failures > 1000,
        "the mixes are too mild: {waits}, {failures}"
    );
}

#[tokio::test(start_paused = true)]
async fn slow_and_silent_neighbours_hold_nobody_up() {
    let eager = Peer::eager(millis(0));
    for neighbour in [
        Peer {
            stops_at: Some(1),
            ..eager
        },
        Peer {
            up: millis(2900),
            ..eager
        },
    ] {
        let mut peers = vec![(neighbour, None); 48];
        peers.push((Peer::eager(millis(6000)), None));
        let outcomes = LocalSet::new().run_until(run(&peers)).await;
        assert_eq!(outcomes[48], Some(Duration::ZERO), "{neighbour:?}");
        assert!(neighbour.stops_at.is_some() || outcomes.iter().all(Option::is_some));
    }
}

#[tokio::test(start_paused = true)]
async fn a_burst_is_served_in_turn_at_the_budgets_full_pace() {
    let peer = Peer {
        handler: millis(100),
        ..Peer::eager(millis(0))
    };
    let outcomes = LocalSet::new().run_until(run(&[(peer, None); 150])).await;
    let longest = outcomes
        .into_iter()
        .map(|waited| waited.expect("it was refused"))
        .max();
    // The waiters leave room for ten or more at a time.
    assert!(longest <= Some(millis(110 * 150 / 10)), "{longest:?}");
}

#[tokio::test(start_paused = true)]
async fn one_connections_streams_leave_room_for_another() {
    let stream = Peer {
        handler: millis(2000),
        ..Peer::eager(millis(0))
    };
    let mut peers = vec![(stream, Some(0)); 100];
    peers.push((Peer::eager(millis(100)), None));
    let outcomes = LocalSet::new().run_until(run(&peers)).await;
    assert_eq!(outcomes[100], Some(Duration::ZERO));
    assert!(outcomes.iter().all(Option::is_some));
}
