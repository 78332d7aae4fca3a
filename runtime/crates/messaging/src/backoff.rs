//! Exponential backoff with jitter.

use std::cell::Cell;
use std::time::Duration;

const FIRST: Duration = Duration::from_millis(100);
pub(super) const LONGEST: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Backoff {
    failures: Cell<u32>,
}

impl Backoff {
    /// The next delay: from half to all of a limit that doubles, so that replicas do not all retry
    /// together.
    pub(super) fn next(&self) -> Duration {
        let failures = self.failures.replace(self.failures.get().saturating_add(1));
        let limit = FIRST.saturating_mul(2_u32.saturating_pow(failures));
        limit.min(LONGEST).mul_f64(0.5 + fastrand::f64() / 2.0)
    }

    pub(super) fn reset(&self) {
        self.failures.set(0);
    }
}
