//! Accounts for the time of one stall: asleep, computing, or kept off the CPU.

use std::time::Duration;

use crate::os::thread::Schedule;
use crate::stats::StallCause;

#[derive(Default)]
pub(super) struct StallSamples {
    blocked: Duration,
    busy: Duration,
    starved: Duration,
    /// The cgroup hit its quota during the stall.
    quota_hit: bool,
    last_cpu: Option<Duration>,
    last_throttled: Option<u64>,
}

impl StallSamples {
    /// Adds one tick. `throttled` is the cgroup's count of throttled periods.
    pub(super) fn extend(
        &mut self,
        elapsed: Duration,
        period: Duration,
        schedule: Option<Schedule>,
        throttled: Option<u64>,
    ) {
        let quota_hit = self
            .last_throttled
            .is_some_and(|last| Some(last) < throttled);
        self.last_throttled = throttled;
        self.quota_hit |= quota_hit;
        // A late tick means that the watchdog was not running either. Unless the quota explains the
        // delay, the whole process was paused, and that time is not part of the stall.
        let watched = elapsed.min(2 * period);
        let cpu = schedule.map(|schedule| schedule.cpu);
        let used = cpu.zip(self.last_cpu).map(|(now, last)| now - last);
        self.last_cpu = cpu;
        if schedule.is_some_and(|schedule| schedule.runnable) {
            let used = used.unwrap_or_default();
            self.busy += used;
            self.starved += if quota_hit { elapsed } else { watched }.saturating_sub(used);
        } else {
            self.blocked += watched;
        }
    }

    pub(super) fn length(&self) -> Duration {
        self.unthrottled() + self.starved
    }

    /// The part of the stall that more CPU would not have shortened. Only this part counts against
    /// liveness.
    pub(super) fn unthrottled(&self) -> Duration {
        self.blocked + self.busy
    }

    pub(super) fn cause(&self) -> StallCause {
        // A busy loop that shares its core with other threads is still a busy loop.
        const LONG_TURN: Duration = Duration::from_millis(20);
        let has_excuse = self.quota_hit || self.busy < LONG_TURN;
        if self.blocked >= self.busy + self.starved {
            StallCause::Blocked
        } else if self.starved > self.busy && has_excuse {
            StallCause::Throttled
        } else {
            StallCause::Busy
        }
    }

    /// Without `has_pool`, business jobs run on the thread that submits them.
    pub(super) fn advice(&self, has_pool: bool) -> &'static str {
        match (self.cause(), has_pool) {
            (StallCause::Blocked, true) => {
                "move the blocking call to a pool, or use its async form"
            }
            (StallCause::Blocked, false) => {
                "use the blocking call's async form, or move it to a named pool, \
                 since this model runs business jobs inline"
            }
            (StallCause::Busy, true) => "move the computation to a pool",
            (StallCause::Busy, false) => {
                "move the computation to a named pool, since this model runs business jobs inline"
            }
            (StallCause::Throttled, _) if self.quota_hit => {
                "raise the CPU limit, or run fewer CPU-heavy threads"
            }
            (StallCause::Throttled, _) => {
                "other threads or processes have the CPU, so raise the CPU request, \
                 or run fewer CPU-heavy threads"
            }
        }
    }
}

#[cfg(test)]
mod tests;
