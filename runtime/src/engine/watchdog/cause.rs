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
        // A late tick means that the watchdog was not running either. Unless the quota explains
        // that, the process was paused, and the time is nobody's fault.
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

    /// The part that more CPU would not have shortened. Only this counts against liveness.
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
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Twenty equal ticks of a 50 ms watchdog.
    fn samples(tick_ms: u64, runnable: bool, cpu_ms: u64, throttled: u64) -> StallSamples {
        let (mut samples, ms) = (StallSamples::default(), Duration::from_millis);
        for i in 0..20 {
            let cpu = ms(i * cpu_ms);
            let schedule = Schedule { runnable, cpu };
            samples.extend(ms(tick_ms), ms(50), Some(schedule), Some(i * throttled));
        }
        samples
    }

    #[test]
    fn causes_are_told_apart() {
        use StallCause::{Blocked, Busy, Throttled};
        for (case, samples, want) in [
            ("a sleep", samples(50, false, 0, 0), Blocked),
            ("a sleep under a quota", samples(100, false, 0, 1), Blocked),
            ("a loop", samples(50, true, 50, 0), Busy),
            ("a loop on a shared core", samples(50, true, 2, 0), Busy),
            ("a tight quota", samples(100, true, 10, 1), Throttled),
            ("no CPU at all", samples(50, true, 0, 0), Throttled),
        ] {
            assert_eq!(samples.cause(), want, "{case}");
        }
    }

    #[test]
    fn throttling_and_pauses_do_not_count_against_liveness() {
        let throttled = samples(10_000, true, 0, 100);
        assert!(throttled.length() > Duration::from_secs(60));
        assert!(throttled.unthrottled() < Duration::from_millis(100));
        let paused = samples(3_600_000, false, 0, 0);
        assert_eq!(paused.length(), Duration::from_secs(2));
    }
}
