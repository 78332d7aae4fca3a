//! One try of a call, and what its outcome says about the address and the upstream.

use std::sync::Arc;
use std::time::Duration;

use bosun_engine::os::clock::Moment;

use super::balance::Lease;
use super::failure::CallFailure;
use super::state::LocalUpstream;

/// A caller who allows less than this cannot blame the upstream for running out of time, or any
/// client could open the breaker for all by sending short deadlines.
const FAIR_WAIT: Duration = Duration::from_secs(1);
/// Other timers for the same deadline, the server's and the upstream's, may be this far ahead.
const TIMER_SLACK: Duration = Duration::from_millis(10);
/// A timeout that is noticed later than this was a stall of this reactor's, with the answer
/// perhaps waiting in the socket.
const MAX_LATENESS: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Availability {
    /// It answered, if only with an error of the application's.
    Available,
    Unavailable,
    /// The connection or the stream was lost, as were perhaps many others at once.
    Lost,
    TimedOut,
    /// The caller gave up or was at fault.
    Untested,
}

pub(super) struct Attempt {
    upstream: Arc<LocalUpstream>,
    started: Moment,
    /// When the caller stops waiting.
    limit: Moment,
    /// Set once an address is chosen.
    pub(super) lease: Option<Lease>,
    /// Recorded on drop.
    verdict: Option<Availability>,
}

impl Attempt {
    /// Fails if time is up or the breaker is open.
    pub(super) fn start(upstream: &Arc<LocalUpstream>, limit: Moment) -> Result<Self, CallFailure> {
        let started = Moment::now();
        if limit <= started {
            return Err(CallFailure::Timeout);
        }
        if !upstream.shared.breaker.admits(started) {
            return Err(CallFailure::BreakerOpen);
        }
        Ok(Self {
            upstream: Arc::clone(upstream),
            started,
            limit,
            lease: None,
            verdict: None,
        })
    }

    pub(super) fn upstream(&self) -> &LocalUpstream {
        &self.upstream
    }

    /// Whether `deadline` has passed, or is so near that the server's or the upstream's timer for
    /// it may have fired.
    pub(super) fn has_reached(&self, deadline: Moment, now: Moment) -> bool {
        deadline <= now + TIMER_SLACK.min(deadline.since(self.started) / 4)
    }

    /// Takes the time so far as the address's latency. Errors are often fast, so they give none.
    pub(super) fn measure(&self) {
        if let Some(lease) = &self.lease {
            lease.backend.observe(Moment::now().since(self.started));
        }
    }

    /// A response has begun. It counts as a success unless it is given another verdict.
    pub(super) fn responded(&mut self) {
        self.verdict = Some(Availability::Available);
        self.log_closing(self.upstream.shared.breaker.responded());
    }

    /// A response that has begun shows that the upstream is there, however long it goes on.
    pub(super) fn timeout_verdict(&self) -> Availability {
        self.verdict.unwrap_or(Availability::TimedOut)
    }

    pub(super) fn end(mut self, verdict: Availability) {
        self.verdict = Some(verdict);
    }

    fn succeeded(&self, now: Moment) {
        if let Some(lease) = &self.lease {
            lease.backend.succeeded(now);
        }
        self.log_closing(self.upstream.shared.breaker.succeeded());
    }

    fn log_closing(&self, has_closed: bool) {
        if has_closed {
            tracing::info!(upstream = %self.upstream.shared.target, "breaker closed");
        }
    }

    fn failed(&self, now: Moment, is_loss: bool) {
        let shared = &self.upstream.shared;
        if let Some(lease) = &self.lease {
            lease.backend.failed(now);
            // One bad address is a matter for the balancer.
            if lease.has_working_sibling(now) {
                return;
            }
        }
        // All the calls that one connection takes down with it are one failure.
        if is_loss {
            let last = shared.last_loss.get();
            if self.started < last || !shared.last_loss.replace(last, now) {
                return;
            }
        }
        if let Some(failures) = shared.breaker.failed(now) {
            tracing::warn!(upstream = %shared.target, failures, "breaker opened");
        }
    }

    fn timed_out(&self, now: Moment) {
        if now.since(self.limit) > MAX_LATENESS {
            return;
        }
        self.measure();
        let fair = FAIR_WAIT.min(self.upstream.shared.timeout);
        if now.min(self.limit).since(self.started) + TIMER_SLACK >= fair {
            self.failed(now, false);
        }
    }

    fn record(&self, now: Moment) {
        match self.verdict {
            Some(Availability::Available) => self.succeeded(now),
            Some(Availability::Unavailable) => self.failed(now, false),
            Some(Availability::Lost) => self.failed(now, true),
            Some(Availability::TimedOut) => self.timed_out(now),
            // When a hung upstream uses up a request's deadline, the server drops the handler first.
            None if self.has_reached(self.limit, now) => self.timed_out(now),
            Some(Availability::Untested) | None => {}
        }
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.record(Moment::now());
    }
}

#[cfg(test)]
mod tests;
