//! How many handlers a reactor may start before it must poll for I/O again.

use std::time::Duration;

use crate::os::clock::Moment;

/// Handlers start for this long after each poll for I/O.
const LENGTH: Duration = Duration::from_millis(10);
/// Refusing a request that takes less than this costs about as much as serving the request.
const CHEAP_REQUEST: Duration = Duration::from_micros(100);
/// Queueing a request that takes less than this adds noticeably to its cost. So a burst of such
/// requests is not queued unless the burst lasts for [`LONGEST_BURST`].
const SHORT_REQUEST: Duration = Duration::from_millis(1);
const LONGEST_BURST: Duration = Duration::from_millis(200);
/// A reactor that is busy for longer than this has overrun its slice. Each such period without an
/// overrun doubles the number of handlers that the reactor may start in a slice.
const OVERRUN: Duration = Duration::from_millis(20);
const UNLIMITED: u32 = 1024;

/// The slice's length is enough to bound handlers that compute as soon as they start. Handlers that
/// await something first use the CPU in a later slice, so after repeated overruns `limit` also
/// bounds how many handlers start.
pub(super) struct TimeSlice {
    began: Moment,
    /// When the reactor last polled for I/O, having served everything that was ready.
    caught_up: Moment,
    started: u32,
    limit: u32,
    /// When `limit` was last set.
    adjusted: Moment,
    last_overrun: Moment,
    started_since_overrun: u32,
    was_cheap: bool,
}

impl TimeSlice {
    pub(super) fn new(now: Moment) -> Self {
        Self {
            began: now,
            caught_up: now,
            started: 0,
            limit: UNLIMITED,
            adjusted: now,
            last_overrun: Moment::ZERO,
            started_since_overrun: 0,
            was_cheap: false,
        }
    }

    /// The reactor has just polled for I/O.
    pub(super) fn begin(&mut self, now: Moment) {
        self.caught_up = now;
        self.restart(now);
    }

    fn restart(&mut self, now: Moment) {
        (self.began, self.started) = (now, 0);
        while self.limit < UNLIMITED && now >= self.adjusted + OVERRUN {
            (self.limit, self.adjusted) = (self.limit * 2, self.adjusted + OVERRUN);
        }
    }

    /// The reactor is about to poll for I/O.
    pub(super) fn end(&mut self, now: Moment) {
        self.started_since_overrun = self.started_since_overrun.saturating_add(self.started);
        if now <= self.began + OVERRUN {
            return;
        }
        if self.began < self.last_overrun + OVERRUN {
            let slices = now.since(self.last_overrun).div_duration_f64(LENGTH);
            let sustained = f64::from(self.started_since_overrun) / slices;
            (self.limit, self.adjusted) = ((sustained as u32).max(1), now);
        }
        (self.last_overrun, self.started_since_overrun) = (now, 0);
    }

    /// Counts a handler as started, if the slice has room for one. Returns whether it had.
    pub(super) fn try_start(&mut self, now: Moment) -> bool {
        if now >= self.began + LENGTH {
            self.was_cheap = now.since(self.began) <= CHEAP_REQUEST * self.started;
            if !self.was_cheap {
                return false;
            }
            self.end(now);
            self.restart(now);
        }
        let has_room = !self.is_at_limit();
        self.started += u32::from(has_room);
        has_room
    }

    /// Starts another slice at once, if the slice that has run out was part of a burst of short
    /// requests.
    pub(super) fn try_extend(&mut self, now: Moment) -> bool {
        let is_burst = now >= self.began + LENGTH
            && now.since(self.began) < SHORT_REQUEST * self.started
            && now < self.caught_up + LONGEST_BURST;
        if is_burst {
            self.end(now);
            self.restart(now);
        }
        is_burst
    }

    /// As [`try_start`](Self::try_start), but every slice starts at least one queued request,
    /// however busy other tasks are.
    pub(super) fn try_start_queued(&mut self, now: Moment) -> bool {
        let is_first = self.started == 0;
        let has_room = self.try_start(now) || is_first;
        self.started = self.started.max(1);
        has_room
    }

    pub(super) fn is_at_limit(&self) -> bool {
        self.limit < UNLIMITED && self.started >= self.limit
    }

    /// Whether the last slice to run out was full of requests that are not worth queueing.
    pub(super) fn was_cheap(&self) -> bool {
        self.was_cheap
    }
}

#[cfg(test)]
mod tests;
