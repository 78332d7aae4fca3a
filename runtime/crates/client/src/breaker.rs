//! Stops calls to an upstream that is unavailable, so that callers fail fast and it can recover.
//!
//! It counts failures in a row, not their share: an upstream that sheds part of its load is still
//! doing useful work. While all is well, a call only reads it.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bosun_engine::os::clock::{AtomicMoment, Moment};
use http::StatusCode;
use tonic::Code;

/// When a client stops calling its upstream. Give it to [`Upstream::breaker`](super::Upstream::breaker).
///
/// Failed connections and timeouts always count. Of the upstream's answers, only `UNAVAILABLE`,
/// 502 and 503 do by default.
///
/// ```
/// use bosun::client::{Breaker, Upstream};
/// use tonic::Code;
///
/// let strict = Breaker::default().failures(5).grpc_codes([Code::Unavailable, Code::Internal]);
/// let catalog = Upstream::new("catalog:7070").breaker(strict).grpc()?;
/// let search = Upstream::new("search:8080").breaker(Breaker::off()).http()?;
/// # Ok::<(), bosun::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "give it to `Upstream::breaker`"]
pub struct Breaker {
    failures: Option<u32>,
    pause: Duration,
    grpc_codes: Vec<Code>,
    http_statuses: Vec<StatusCode>,
}

impl Default for Breaker {
    fn default() -> Self {
        Self {
            failures: Some(10),
            pause: Duration::from_secs(1),
            grpc_codes: vec![Code::Unavailable],
            http_statuses: vec![StatusCode::BAD_GATEWAY, StatusCode::SERVICE_UNAVAILABLE],
        }
    }
}

impl Breaker {
    /// A breaker that never opens.
    pub fn off() -> Self {
        Self {
            failures: None,
            ..Self::default()
        }
    }

    /// Opens after this many failures in a row; 10 by default.
    pub fn failures(mut self, count: u32) -> Self {
        self.failures = Some(count);
        self
    }

    /// While it is open, lets one call through in this long; 1 second by default.
    pub fn pause(mut self, pause: Duration) -> Self {
        self.pause = pause;
        self
    }

    /// Counts these gRPC answers as failures, in place of `UNAVAILABLE`.
    pub fn grpc_codes(mut self, codes: impl IntoIterator<Item = Code>) -> Self {
        self.grpc_codes = codes.into_iter().collect();
        self
    }

    /// Counts these HTTP answers as failures, in place of 502 and 503.
    pub fn http_statuses(mut self, statuses: impl IntoIterator<Item = StatusCode>) -> Self {
        self.http_statuses = statuses.into_iter().collect();
        self
    }

    pub(super) fn check(&self) -> Result<(), &'static str> {
        match self.failures {
            Some(0) => {
                Err("a breaker opens after 0 failures; give 1 or more, or use `Breaker::off()`")
            }
            _ => Ok(()),
        }
    }

    pub(super) fn counts_code(&self, code: bosun_engine::stats::Code) -> bool {
        self.grpc_codes.contains(&code.convert())
    }

    pub(super) fn counts_status(&self, status: StatusCode) -> bool {
        self.http_statuses.contains(&status)
    }
}

pub(super) struct BreakerState {
    pub(super) rule: Breaker,
    failures: AtomicU32,
    /// [`CLOSED`] unless it is open.
    next_probe: AtomicMoment,
}

const CLOSED: Moment = Moment::ZERO;

impl BreakerState {
    pub(super) fn new(rule: Breaker) -> Self {
        Self {
            rule,
            failures: AtomicU32::new(0),
            next_probe: AtomicMoment::new(CLOSED),
        }
    }

    /// A probe books the next one at once, so one that is never answered blocks nothing.
    pub(super) fn admits(&self, now: Moment) -> bool {
        let next = self.next_probe.get();
        next == CLOSED || (next <= now && self.next_probe.replace(next, now + self.rule.pause))
    }

    /// A response has begun, and may yet fail: the run of failures goes on if it does. Returns
    /// whether this closed the breaker.
    pub(super) fn responded(&self) -> bool {
        let next = self.next_probe.get();
        next != CLOSED && self.next_probe.replace(next, CLOSED)
    }

    /// Returns whether this closed the breaker.
    pub(super) fn succeeded(&self) -> bool {
        if self.failures.load(Relaxed) > 0 {
            self.failures.store(0, Relaxed);
        }
        self.responded()
    }

    /// If this opened the breaker, returns the length of the run of failures.
    pub(super) fn failed(&self, now: Moment) -> Option<u32> {
        let most = self.rule.failures?;
        let failures = self.failures.fetch_add(1, Relaxed).saturating_add(1);
        let opens = failures >= most && self.next_probe.replace(CLOSED, now + self.rule.pause);
        opens.then_some(failures)
    }
}

#[cfg(test)]
mod tests;
