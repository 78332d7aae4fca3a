use super::*;

proptest::proptest! {
    #[test]
    fn it_opens_on_a_run_of_failures_probes_once_a_pause_and_closes_on_a_response(
        steps in proptest::collection::vec(0..8_u8, 0..100),
    ) {
        let breaker = BreakerState::new(Breaker::default().failures(3));
        let (mut now, pause) = (Moment::ZERO + Duration::from_hours(1), breaker.rule.pause);
        let (mut run, mut next_probe) = (0, None);
        for step in steps {
            match step {
                0 => {
                    assert_eq!(breaker.succeeded(), next_probe.take().is_some());
                    run = 0;
                }
                1 => assert_eq!(breaker.responded(), next_probe.take().is_some()),
                2..=4 => {
                    run += 1;
                    let opens = run >= 3 && next_probe.is_none();
                    assert_eq!(breaker.failed(now), opens.then_some(run));
                    next_probe = if opens { Some(now + pause) } else { next_probe };
                }
                _ => {
                    now = now + pause / 2;
                    let admitted = breaker.admits(now);
                    assert_eq!(admitted, next_probe.is_none_or(|next| next <= now));
                    next_probe = next_probe.map(|next| if admitted { now + pause } else { next });
                }
            }
        }
    }
}
