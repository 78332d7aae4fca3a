use super::*;

proptest::proptest! {
    #[test]
    fn stat_is_read_past_any_name(
        name in r"[a-z ()R0-9\n]{0,15}",
        state in "[RSDT]",
        (user, system) in (0..1_u64 << 40, 0..1_u64 << 40),
    ) {
        let stat = format!("7 ({name}) {state} 1 7 7 0 -1 4194560 90 0 0 0 {user} {system} 0 0");
        let cpu = Duration::from_millis((user + system) * 10);
        assert_eq!(parse_stat(&stat), Some(Schedule { runnable: state == "R", cpu }));
    }
}

#[test]
fn the_calling_thread_is_runnable() {
    assert!(schedule(current()).is_some_and(|own| own.runnable));
}

#[test]
fn idle_time_is_that_of_the_given_cpus() {
    let stat =
        "cpu  9 9 9 999 9 0\ncpu0 1 2 3 40 5 6\ncpu1 1 2 3 700 0 6\ncpu2 0 0 0 50 5 0\nintr 1";
    assert_eq!(parse_idle(stat, &[0, 2]), Some(Duration::from_secs(1)));
    assert_eq!(parse_idle(stat, &[2, 3]), None);
}
