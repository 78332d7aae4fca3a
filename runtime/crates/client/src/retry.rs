//! When a call is tried again. Both protocols go by these rules.

use std::time::Duration;

use bosun_engine::os::clock::Moment;
use tower::retry::budget::{Budget, TpsBudget};

const MAX_RETRIES: u32 = 2;
const FIRST_BACKOFF: Duration = Duration::from_millis(25);

/// Marks a call as safe to repeat, which lets the client retry it.
///
/// Give it to an HTTP request with `.with_extension(SafeToRetry)`. For gRPC, use [`safe`].
#[derive(Clone, Copy, Debug)]
pub struct SafeToRetry;

/// Marks a gRPC message or request as safe to repeat, which lets the client retry it.
pub fn safe<T>(request: impl tonic::IntoRequest<T>) -> tonic::Request<T> {
    let mut request = request.into_request();
    request.extensions_mut().insert(SafeToRetry);
    request
}

/// Whether another try could help, and when.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Retry {
    Never,
    /// After the backoff and this much more.
    Backoff(Duration),
    /// After just this long, and the backoff starts over.
    Pushback(Duration),
}

impl Retry {
    pub(super) const SOON: Self = Self::Backoff(Duration::ZERO);
}

/// One call's retries.
pub(super) struct Retries<'a> {
    budget: &'a TpsBudget,
    /// When the caller stops waiting.
    limit: Moment,
    left: u32,
    backoff: Duration,
}

impl<'a> Retries<'a> {
    pub(super) fn new(budget: &'a TpsBudget, is_safe: bool, limit: Moment) -> Self {
        budget.deposit();
        Self {
            budget,
            limit,
            left: if is_safe { MAX_RETRIES } else { 0 },
            backoff: FIRST_BACKOFF,
        }
    }

    /// If there is to be another try, waits until it is due and returns true.
    pub(super) async fn wait(&mut self, retry: Retry) -> bool {
        let Some(delay) = self.delay(retry) else {
            return false;
        };
        if self.left == 0 || self.limit <= Moment::now() + delay || !self.budget.withdraw() {
            return false;
        }
        self.left -= 1;
        tokio::time::sleep(delay).await;
        true
    }

    fn delay(&mut self, retry: Retry) -> Option<Duration> {
        match retry {
            Retry::Never => None,
            Retry::Backoff(more) => {
                // Calls that failed together must not come back together.
                let delay = self.backoff.mul_f64(1.0 + fastrand::f64());
                self.backoff *= 2;
                Some(delay + more)
            }
            Retry::Pushback(delay) => {
                self.backoff = FIRST_BACKOFF;
                Some(delay)
            }
        }
    }
}

#[cfg(test)]
mod tests;
