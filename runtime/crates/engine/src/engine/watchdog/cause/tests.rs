use super::*;

/// Twenty equal ticks of a 50 ms watchdog.
fn samples(tick_ms: u64, runnable: bool, cpu_ms: u64, throttled: u64) -> StallSamples {
    let (mut samples, ms) = (StallSamples::default(), Duration::from_millis);
    for i in 0..20 {
        let cpu = ms(i * cpu_ms);
        let schedule = Schedule { runnable, cpu };
        samples.extend(ms(tick_ms), ms(50), Some(schedule), Some(i * throttled));
    }
    samples
}

#[test]
fn causes_are_told_apart() {
    use StallCause::{Blocked, Busy, Throttled};
    for (case, samples, want) in [
        ("a sleep", samples(50, false, 0, 0), Blocked),
        ("a sleep under a quota", samples(100, false, 0, 1), Blocked),
        ("a loop", samples(50, true, 50, 0), Busy),
        ("a loop on a shared core", samples(50, true, 2, 0), Busy),
        ("a tight quota", samples(100, true, 10, 1), Throttled),
        ("no CPU at all", samples(50, true, 0, 0), Throttled),
    ] {
        assert_eq!(samples.cause(), want, "{case}");
    }
}

#[test]
fn throttling_and_pauses_do_not_count_against_liveness() {
    let throttled = samples(10_000, true, 0, 100);
    assert!(throttled.length() > Duration::from_secs(60));
    assert!(throttled.unthrottled() < Duration::from_millis(100));
    let paused = samples(3_600_000, false, 0, 0);
    assert_eq!(paused.length(), Duration::from_secs(2));
}

#[test]
fn advice_names_the_limit_only_under_a_quota_and_a_pool_only_where_it_helps() {
    assert!(samples(100, true, 10, 1).advice(true).contains("CPU limit"));
    assert!(samples(50, true, 0, 0).advice(true).contains("CPU request"));
    assert!(
        samples(50, false, 0, 0)
            .advice(false)
            .contains("named pool")
    );
}
