//! A monotonic clock whose readings fit in an atomic, which an [`Instant`] does not.

#![expect(clippy::disallowed_methods, reason = "this is where clocks are read")]

use std::ops::{Add, Sub};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use rustix::time::{ClockId, clock_gettime};

/// Nanoseconds on the monotonic clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(u64);

impl Moment {
    /// Earlier than any reading.
    pub const ZERO: Self = Self(0);
    /// Later than any reading. Adding a duration leaves this value unchanged.
    pub const NEVER: Self = Self(u64::MAX);

    /// Follows tokio's clock, which a test can pause.
    #[cfg(test)]
    pub(crate) fn now() -> Self {
        static START: std::sync::LazyLock<Instant> = std::sync::LazyLock::new(Instant::now);
        let (start, now, day) = (*START, instant(), Self::ZERO + Duration::from_hours(24));
        day + now.saturating_duration_since(start) - start.saturating_duration_since(now)
    }

    #[cfg(not(test))]
    #[inline]
    pub fn now() -> Self {
        let now = clock_gettime(ClockId::Monotonic);
        Self(now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64)
    }

    /// The time from `earlier` to this moment, or zero if `earlier` is later.
    #[inline]
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    /// The same time as an [`Instant`]. Rounding never makes the result earlier.
    pub fn to_instant(self) -> Instant {
        let left = self.since(Self::now());
        instant() + left
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    #[inline]
    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(nanos(span)))
    }
}

impl Sub<Duration> for Moment {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(nanos(span)))
    }
}

/// The monotonic time, for interfaces that take an [`Instant`].
#[inline]
pub fn instant() -> Instant {
    tokio::time::Instant::now().into_std()
}

/// The time of day, for timestamps. This clock can jump, so do not measure durations with it.
#[inline]
pub fn system_time() -> SystemTime {
    SystemTime::now()
}

/// The CPU time that all threads of this process have used.
pub fn process_cpu() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default()
}

/// Whole nanoseconds, saturating at 584 years.
#[inline]
pub fn nanos(span: Duration) -> u64 {
    u64::try_from(span.as_nanos()).unwrap_or(u64::MAX)
}

/// A [`Moment`] that several threads can see. It orders no other memory.
#[derive(Debug)]
pub struct AtomicMoment(AtomicU64);

impl AtomicMoment {
    pub fn new(moment: Moment) -> Self {
        Self(AtomicU64::new(moment.0))
    }

    #[inline]
    pub fn get(&self) -> Moment {
        Moment(self.0.load(Relaxed))
    }

    #[inline]
    pub fn set(&self, moment: Moment) {
        self.0.store(moment.0, Relaxed);
    }

    /// Stores `new` if the value is still `current`, and returns whether it did.
    pub fn replace(&self, current: Moment, new: Moment) -> bool {
        (self.0.compare_exchange(current.0, new.0, Relaxed, Relaxed)).is_ok()
    }
}

/// Limits a log line that peers can provoke to once in ten seconds.
#[derive(Debug, Default)]
pub struct Throttle {
    next: AtomicU64,
    count: AtomicU64,
}

impl Throttle {
    const PERIOD: Duration = Duration::from_secs(10);

    /// Counts an event. If this event is to be logged, returns the number of events since the last
    /// logged event.
    pub fn allow(&self) -> Option<u64> {
        self.count.fetch_add(1, Relaxed);
        let now = Moment::now();
        let advance = |next| (now.0 >= next).then_some((now + Self::PERIOD).0);
        let is_due = self.next.fetch_update(Relaxed, Relaxed, advance).is_ok();
        is_due.then(|| self.count.swap(0, Relaxed))
    }
}
