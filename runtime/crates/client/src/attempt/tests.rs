use super::*;
use crate::balance::system_resolver;
use crate::{Breaker, Upstream};

#[tokio::test]
async fn a_call_dropped_at_its_deadline_counts_only_if_the_upstream_is_to_blame() {
    for (case, allowed, waited, counts) in [
        ("it hung", 1000, 1000, true),
        ("the server's timer was ahead", 1000, 995, true),
        ("the caller was impatient", 500, 500, false),
        ("the caller left", 5000, 2000, false),
        ("this reactor was stalled", 1000, 3000, false),
    ] {
        let upstream = Upstream::new("catalog:1").breaker(Breaker::default().failures(1));
        let upstream = LocalUpstream::new(&upstream.share(&[], system_resolver()).unwrap());
        let mut attempt = Attempt::start(&upstream, Moment::NEVER).unwrap();
        attempt.limit = attempt.started + Duration::from_millis(allowed);
        attempt.record(attempt.started + Duration::from_millis(waited));
        let is_open = Attempt::start(&upstream, Moment::NEVER).is_err();
        assert_eq!(is_open, counts, "{case}");
    }
}
