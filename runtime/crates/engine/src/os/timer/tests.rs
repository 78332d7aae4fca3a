use std::future::poll_fn;

use tokio::time::{advance, timeout};

use super::*;

#[tokio::test(start_paused = true)]
async fn a_timer_follows_a_deadline_that_moves_either_way() {
    let (mut timer, start) = (Timer::default(), Moment::now());
    let second = Duration::from_secs(1);
    for (first, then) in [(10, 60), (600, 70)] {
        let wait = poll_fn(|cx| timer.poll(cx, start + first * second));
        assert!(timeout(second, wait).await.is_err());
        poll_fn(|cx| timer.poll(cx, start + then * second)).await;
        assert_eq!(Moment::now().since(start).as_secs(), u64::from(then));
    }
}

#[tokio::test(start_paused = true)]
async fn a_peer_gets_another_second_after_a_pause() {
    let (mut timer, due) = (
        PeerTimer::default(),
        Moment::now() + Duration::from_secs(10),
    );
    advance(Duration::from_secs(70)).await;
    poll_fn(|cx| timer.poll(cx, due)).await;
    assert_eq!(Moment::now().since(due).as_secs(), 61);
}

#[test]
fn a_late_check_gives_the_peer_more_time_and_the_last_one_does_not() {
    let at = |ms| Moment::ZERO + Duration::from_millis(ms);
    // Each check: its time, and then the next deadline or `None` for expiry.
    for (case, checks) in [
        ("on time", &[(1000, Some(1002)), (1003, None)][..]),
        ("early", &[(999, Some(1000))]),
        ("after a stall", &[(1300, Some(1600)), (1600, None)]),
        ("after a pause", &[(60_000, Some(61_000)), (61_001, None)]),
        (
            "always late",
            &[
                (1200, Some(1400)),
                (1600, Some(1800)),
                (2000, Some(2200)),
                (2400, Some(2600)),
                (2800, None),
            ],
        ),
    ] {
        let mut grace = Grace::default();
        for &(now, next) in checks {
            let expired = grace.has_expired(at(now), at(1000));
            let got = (!expired).then(|| grace.deadline(at(1000)));
            assert_eq!(got, next.map(at), "{case} at {now} ms");
        }
    }
}
