use futures_util::future::join_all;

use super::*;
use crate::Upstream;
use crate::balance::system_resolver;
use crate::state::LocalUpstream;

#[tokio::test(start_paused = true)]
async fn retries_stay_within_their_budget() {
    let shared = Upstream::new("catalog:1").share(&[], system_resolver());
    let upstream = LocalUpstream::new(&shared.unwrap());
    let call = async |_| {
        let mut retries = Retries::new(&upstream.retry_budget, true, Moment::NEVER);
        retries.wait(Retry::SOON).await
    };
    let retried = join_all((0..1000).map(call)).await;
    assert_eq!(retried.iter().filter(|one| **one).count(), 50 + 1000 / 5);
}

#[test]
fn the_backoff_is_spread_doubles_and_starts_over_after_a_pushback() {
    fastrand::seed(3);
    let (budget, pushback) = (TpsBudget::default(), Duration::from_millis(7));
    let delays = |_| {
        let mut retries = Retries::new(&budget, true, Moment::NEVER);
        [
            Retry::SOON,
            Retry::SOON,
            Retry::Pushback(pushback),
            Retry::SOON,
        ]
        .map(|retry| retries.delay(retry).unwrap().as_millis())
    };
    let all = Vec::from_iter((0..200).map(delays));
    for delays in &all {
        assert!(
            matches!(delays, [25..=50, 50..=100, 7, 25..=50]),
            "{delays:?}"
        );
    }
    assert!(all.iter().any(|d| d[0] < 30) && all.iter().any(|d| d[0] > 45));
}
