use super::*;

/// The second in which a peer is disconnected that repeats a turn every 10 ms, for an hour.
fn disconnected_in(frames: usize, justified: usize) -> Option<u64> {
    let mut flood = Flood::new(Moment::ZERO);
    let now = |turn| move || Moment::ZERO + Duration::from_millis(10 * turn);
    let turn = (0..360_000).find(|&turn| flood.is_flooding(frames, justified, now(turn)));
    turn.map(|turn| turn / 100)
}

#[test]
fn only_frames_that_lead_to_no_work_count() {
    for (case, frames, justified, want) in [
        ("100,000 calls a second", 3000, 1000 * PER_RESPONSE, None),
        ("small messages", 3000, for_delivered(3000, 3000 * 5), None),
        (
            "an update for each message",
            3000,
            3000 * for_sent(10),
            None,
        ),
        ("500 cancelled calls a second", 15, 0, None),
        ("rapid reset", 2000, 0, Some(0)),
        (
            "the same, beside a few calls",
            2000,
            10 * PER_RESPONSE,
            Some(0),
        ),
        (
            "frames of one byte",
            3000,
            for_delivered(3000, 3000),
            Some(0),
        ),
    ] {
        assert_eq!(disconnected_in(frames, justified), want, "{case}");
    }
    assert!(disconnected_in(100, 0).is_some_and(|second| second < 5));
}

#[test]
fn bursts_are_forgiven_with_time() {
    let mut flood = Flood::new(Moment::ZERO);
    for burst in 0..100 {
        let now = || Moment::ZERO + Duration::from_secs(11 * burst);
        assert!(!flood.is_flooding(BURST, 0, now));
    }
}
