//! What the queue needs to know of a job, and the count of the jobs that are running.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::os::clock::Moment;
use crate::stats::{PoolStats, Refusal};

/// Work for a pool. Each job is either run or refused, once.
pub trait Job: Send {
    /// Why the job is no longer worth running, if it is not. This is called with the queue's lock
    /// held.
    fn refusal(&self, now: Moment) -> Option<Refusal>;

    /// Does the work. Drop `running` before answering the caller, so that the caller's next job
    /// finds the thread free.
    fn run(self: Box<Self>, running: Running<'_>);

    /// Tells the caller that the job will not run. No lock is held.
    ///
    /// This may run on the reactor of another request, so it must run and drop none of the user's code.
    fn refuse(self: Box<Self>, reason: Refusal);
}

/// Counts a job as running, and times it.
pub struct Running<'a> {
    stats: &'a PoolStats,
    count: &'a AtomicUsize,
    since: Moment,
    waited: Duration,
}

impl<'a> Running<'a> {
    pub(super) fn start(
        stats: &'a PoolStats,
        count: &'a AtomicUsize,
        queued: Moment,
        now: Moment,
    ) -> Self {
        count.fetch_add(1, Relaxed);
        stats.running.increment();
        Self {
            stats,
            count,
            since: now,
            waited: now.since(queued),
        }
    }

    /// How long the job was in the queue.
    pub fn waited(&self) -> Duration {
        self.waited
    }

    /// How long the job has been running.
    pub fn elapsed(&self) -> Duration {
        Moment::now().since(self.since)
    }

    pub fn count_panic(&self) {
        self.stats.panics.increment();
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let ran = self.elapsed();
        self.stats.run.lock().record(ran);
        self.stats.running.decrement();
        self.count.fetch_sub(1, Relaxed);
    }
}
