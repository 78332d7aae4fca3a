use std::task::{Context, Poll, Waker};
use std::time::Duration;

use proptest::prelude::*;
use tokio::time::{Instant, advance, sleep};

use super::{MIB, PLANNED, budget};
use crate::memory::monitor::{Falls, tend};
use crate::memory::usage::{PATIENCE, SMALL_MESSAGE, capacity, headroom};
use crate::memory::{
    Account, AnswerRoom, Backlog, Kind, LONGEST_WAIT, Progress, Refusal, Reservation, Shortage,
    Stall, Ticket,
};

fn admit(reservation: &mut Reservation, length: usize, in_process: usize) -> Poll<bool> {
    let (cx, backlog) = (
        &mut Context::from_waker(Waker::noop()),
        Backlog {
            in_process,
            in_socket: 0,
        },
    );
    let turn = reservation.poll_admit(cx, Progress { seen: 5, length }, true, |_| backlog);
    turn.map(|turn| turn.is_ok())
}

#[test]
fn each_kind_of_work_stops_at_its_own_mark() {
    let budget = budget();
    let (heavy, light) = (Account::new(&budget, 0), Account::new(&budget, 0));
    for (sixteenths, want) in [
        (15, [true, true, true, true]),
        (17, [false, true, true, true]),
        (19, [false, false, true, true]),
        (21, [false, false, false, true]),
        (25, [false, false, false, false]),
    ] {
        let _held = heavy.charge(Kind::Payload, PLANNED / 16 * sixteenths);
        let large = admit(&mut Reservation::new(&light), MIB, 0) == Poll::Ready(true);
        let response = light.charge(Kind::Payload, 0).try_grow_to(MIB).is_ok();
        let got = [
            large,
            heavy.admits_request(false),
            light.admits_request(false),
            response,
        ];
        assert_eq!(got, want, "{sixteenths}/16");
        assert!(light.admits_check());
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiter_is_refused_for_want_of_room_or_of_time() {
    let budget = budget();
    let account = Account::new(&budget, 0);
    let _held = account.charge(Kind::Payload, PLANNED + MIB);
    let mut waiters = [(); 3].map(|()| Reservation::new(&account));
    let turns = waiters
        .each_mut()
        .map(|waiter| admit(waiter, MIB, 10 * MIB));
    assert_eq!(turns, [Poll::Pending, Poll::Pending, Poll::Ready(false)]);
    // The newest waiter is refused when an older waiter's buffers grow.
    assert_eq!(admit(&mut waiters[0], MIB, 16 * MIB), Poll::Pending);
    assert_eq!(admit(&mut waiters[1], MIB, 10 * MIB), Poll::Ready(false));
    advance(LONGEST_WAIT).await;
    tend(&budget);
    assert_eq!(admit(&mut waiters[0], MIB, 16 * MIB), Poll::Ready(false));
    assert_eq!(
        Shortage::ALL.map(|effect| budget.shortages(effect)),
        [2, 3, 0]
    );
}

#[test]
fn a_message_above_the_budget_goes_alone_and_one_above_the_ceiling_not_at_all() {
    let account = Account::new(&budget(), 0);
    let (mut first, mut second) = (Reservation::new(&account), Reservation::new(&account));
    assert_eq!(admit(&mut first, 20 * MIB, 0), Poll::Ready(true));
    assert_eq!(admit(&mut second, MIB, 0), Poll::Pending);
    drop(first);
    assert_eq!(admit(&mut second, MIB, 0), Poll::Ready(true));
    assert_eq!(
        admit(&mut Reservation::new(&account), 25 * MIB, 0),
        Poll::Ready(false)
    );
}

#[tokio::test(start_paused = true)]
async fn the_largest_stalled_holder_goes_first_and_only_when_it_is_in_the_way() {
    let (budget, cx) = (budget(), &mut Context::from_waker(Waker::noop()));
    let account = Account::new(&budget, 0);
    let mut holders =
        [10, 13, 10].map(|mib| (Stall::default(), account.charge(Kind::Payload, mib * MIB)));
    let mut request = None;
    let (step, mut waited) = (Duration::from_millis(50), Duration::ZERO);
    for round in 0.. {
        let cancelled = holders
            .each_mut()
            .map(|(stall, held)| stall.poll_cancelled(cx, &budget, held.bytes()).is_ready());
        assert_eq!(
            cancelled,
            [false, waited >= PATIENCE, false],
            "round {round}"
        );
        if waited >= PATIENCE {
            break;
        }
        // For ten seconds nobody needs the room.
        if round == 200 {
            let more = account.charge(Kind::Payload, 4 * MIB);
            request = Some((Ticket::for_request(&account), more));
        }
        waited += step * u32::from(request.is_some());
        advance(step).await;
        tend(&budget);
    }
    drop(holders);
    assert!(request.unwrap().0.poll_request(cx).is_ready());
}

#[tokio::test(start_paused = true)]
async fn refusals_are_prompt_until_they_are_many() {
    let account = Account::new(&budget(), 0);
    let book = || Refusal::book(&account, 0);
    assert!(millis(book().unwrap()).await < 100);
    let mut many = Vec::from_iter(std::iter::from_fn(book));
    assert_eq!(many.len(), PLANNED / 4 / 4096);
    assert!((3900..4100).contains(&millis(many.pop().unwrap()).await));
    drop(many);
    assert!(millis(book().unwrap()).await < 100);
}

#[tokio::test(start_paused = true)]
async fn a_reactor_that_is_behind_puts_its_refusals_off_for_a_bounded_time() {
    let account = Account::new(&budget(), 0);
    for (behind, want) in [(20, 800..1000), (100, 4800..5000), (5000, 12_000..12_010)] {
        let refusal = Refusal::book(&account, 0).unwrap();
        advance(Duration::from_millis(behind)).await;
        let waited = millis(refusal).await;
        assert!(want.contains(&waited), "{behind}: {waited}");
    }
}

#[tokio::test(start_paused = true)]
async fn room_for_an_answer_lasts_while_the_answer_keeps_coming() {
    let budget = budget();
    let account = Account::new(&budget, 0);
    let room = AnswerRoom::reserve(&account, 5 * MIB).await.unwrap();
    assert_eq!(budget.usage().used(), 2 * MIB);
    for fifths in 1..=3 {
        assert!(room.covers(MIB / 5 * fifths));
        sleep(Duration::from_millis(510)).await;
    }
    assert!(!account.has_transfer() && budget.usage().used() > MIB);
    sleep(Duration::from_millis(510)).await;
    assert_eq!(budget.usage().used(), 0);
    assert!(!room.covers(MIB));
}

async fn millis(wait: impl Future<Output = ()>) -> u128 {
    let start = Instant::now();
    wait.await;
    start.elapsed().as_millis()
}

#[test]
fn the_heap_is_trimmed_once_when_connections_go_idle_and_once_when_they_close() {
    let mut falls = Falls::default();
    for (charged, open, want) in [(30 * MIB, 10_000, 0), (0, 10_000, 1), (0, 0, 1), (0, 0, 0)] {
        let trims = (0..20).filter(|_| falls.has_fallen(charged, open)).count();
        assert_eq!(trims, want, "{charged} bytes, {open} connections");
    }
}

proptest! {
    #[test]
    fn the_ceiling_fits_beside_the_services_own_memory(limit in 16 * MIB..1 << 36, share in 0.0..0.9) {
        let unexplained = (limit as f64 * share) as usize;
        let capacity = capacity(limit, limit / 2, unexplained);
        prop_assert!(capacity <= limit / 2 && capacity / 2 * 3 + unexplained < limit / 16 * 15);
        prop_assert!(share > 0.06 || capacity == limit / 2);
    }

    #[test]
    fn a_full_pod_keeps_room_for_a_few_connections(limit in 16 * MIB..1 << 36, share in 0.0..2.0) {
        let held = (limit as f64 * share) as usize;
        let room = headroom(limit, limit / 2, held);
        prop_assert!(room >= 4 * SMALL_MESSAGE);
        prop_assert!(share > 0.98 || room + held == limit);
    }
}
