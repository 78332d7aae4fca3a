//! The latest stalls, with repeats of one fault grouped.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use crate::os::clock::{AtomicMoment, Moment};
use crate::os::stack::Frame;

const GROUPS_KEPT: usize = 16;
const STALLS_KEPT_IN_GROUP: usize = 8;

/// A thread that made no progress for `BOSUN_STALL_WARN`.
#[derive(Clone, Debug)]
pub struct Stall {
    pub at: SystemTime,
    pub thread: String,
    pub request_id: Option<String>,
    pub span: Arc<StallSpan>,
}

/// When a stall began, and when it ended.
#[derive(Debug)]
pub struct StallSpan {
    began: Moment,
    ended: AtomicMoment,
}

impl StallSpan {
    pub(crate) fn new(began: Moment) -> Self {
        let ended = AtomicMoment::new(Moment::NEVER);
        Self { began, ended }
    }

    pub(crate) fn end(&self, at: Moment) {
        self.ended.set(at);
    }

    pub fn ended(&self) -> Option<Moment> {
        Some(self.ended.get()).filter(|ended| *ended != Moment::NEVER)
    }

    /// The stall's length so far, if the stall has not ended.
    pub fn length(&self) -> Duration {
        self.ended().unwrap_or_else(Moment::now).since(self.began)
    }
}

/// The likely cause of a stall.
#[derive(Clone, Debug)]
pub struct Diagnosis {
    pub route: Option<String>,
    pub cause: StallCause,
    pub advice: &'static str,
    /// The frames, innermost first, or the reason why no stack was taken.
    pub stack: Result<Vec<Frame>, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StallCause {
    /// Asleep in a system call or on a lock.
    Blocked,
    /// Computing without yielding.
    Busy,
    /// Ready to run, and given no CPU.
    Throttled,
}

impl StallCause {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Blocked => "blocked",
            Self::Busy => "busy",
            Self::Throttled => "throttled",
        }
    }
}

impl Diagnosis {
    pub fn frames(&self) -> &[Frame] {
        self.stack.as_deref().unwrap_or_default()
    }

    /// The innermost frame of the service's own code. Code that got no CPU is not to blame.
    pub fn culprit(&self) -> Option<&Frame> {
        let own = self.frames().iter().find(|frame| frame.is_own());
        own.filter(|_| self.cause != StallCause::Throttled)
    }

    fn is_same_fault(&self, other: &Self) -> bool {
        let outermost = |one: &Self| {
            let own = one.frames().iter().rfind(|frame| frame.is_own());
            own.map(|frame| Arc::clone(&frame.function))
        };
        let is_same_code = match (self.cause, self.culprit()) {
            (StallCause::Blocked, Some(culprit)) => other.culprit() == Some(culprit),
            (StallCause::Blocked, None) => self.frames() == other.frames(),
            // A computation is sampled at a different place each time.
            (StallCause::Busy, _) => outermost(self) == outermost(other),
            (StallCause::Throttled, _) => true,
        };
        (&self.route, self.advice, self.stack.is_ok())
            == (&other.route, other.advice, other.stack.is_ok())
            && self.cause == other.cause
            && is_same_code
    }
}

#[derive(Clone, Debug)]
pub struct StallGroup {
    /// Unique among this service's groups.
    pub id: u64,
    /// The diagnosis of the group's first stall.
    pub diagnosis: Arc<Diagnosis>,
    pub count: u64,
    /// Newest first, and never empty.
    pub latest: VecDeque<Stall>,
    /// The longest of the stalls that have been removed from `latest`.
    longest_before: Duration,
}

impl StallGroup {
    pub fn longest(&self) -> Duration {
        let lengths = self.latest.iter().map(|stall| stall.span.length());
        lengths.fold(self.longest_before, Duration::max)
    }

    fn add(&mut self, stall: Stall) {
        self.count += 1;
        // An ongoing stall is never removed. Each thread has at most one.
        while self.latest.len() >= STALLS_KEPT_IN_GROUP
            && let Some(oldest) = (self.latest.iter()).rposition(|one| one.span.ended().is_some())
        {
            self.longest_before = self.longest_before.max(self.latest[oldest].span.length());
            self.latest.remove(oldest);
        }
        self.latest.push_front(stall);
    }
}

/// The group with the latest stall comes first.
#[derive(Debug, Default)]
pub struct StallLog(Mutex<VecDeque<StallGroup>>);

impl StallLog {
    pub(crate) fn record(&self, stall: Stall, diagnosis: Diagnosis) {
        let mut groups = self.0.lock();
        let same = (groups.iter()).position(|group| group.diagnosis.is_same_fault(&diagnosis));
        let known = same.and_then(|position| groups.remove(position));
        let mut group = known.unwrap_or_else(|| StallGroup {
            id: fastrand::u64(..1 << 53), // JavaScript's numbers hold no more.
            diagnosis: Arc::new(diagnosis),
            count: 0,
            latest: VecDeque::new(),
            longest_before: Duration::ZERO,
        });
        group.add(stall);
        if groups.len() == GROUPS_KEPT {
            let is_over =
                |group: &StallGroup| group.latest.iter().all(|s| s.span.ended().is_some());
            let oldest = groups.iter().rposition(is_over);
            groups.remove(oldest.unwrap_or(GROUPS_KEPT - 1));
        }
        groups.push_front(group);
    }

    pub fn groups(&self) -> Vec<StallGroup> {
        self.0.lock().iter().cloned().collect()
    }
}

#[cfg(test)]
mod tests;
