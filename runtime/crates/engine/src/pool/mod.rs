//! Bounded pools for blocking and CPU-heavy work.
//!
//! A pool is a queue. The engine supplies its threads, each of which calls `JobPool::work`.

mod job;
mod queue;
#[cfg(test)]
mod tests;

use std::sync::Arc;

// The queue imports its locks from here, so that a test can substitute shuttle's.
use parking_lot as sync;

pub use self::job::{Job, Running};
use self::queue::Queue;
use crate::activity::Activity;
use crate::os::clock::Moment;
use crate::stats::PoolStats;

/// One pool's queue. Clones share the queue and its threads.
#[derive(Clone)]
pub struct JobPool {
    queue: Arc<Queue>,
    inline: bool,
}

impl JobPool {
    /// A pool with no threads yet. An `inline` pool runs each job on the thread that submits it.
    pub(crate) fn new(stats: Arc<PoolStats>, inline: bool) -> Self {
        Self {
            queue: Arc::new(Queue::new(stats)),
            inline,
        }
    }

    /// Whether jobs should be given to [`run_inline`](Self::run_inline), since no thread would take them.
    pub fn is_inline(&self) -> bool {
        self.inline
    }

    /// Queues the job, or refuses it at once.
    pub fn submit(&self, job: Box<dyn Job>) {
        self.queue.push(job);
    }

    /// Counts `job` as one of the pool's, and runs it on this thread. `job` must not unwind.
    pub fn run_inline<T>(&self, now: Moment, job: impl FnOnce(Running<'_>) -> T) -> T {
        Activity::run_inline(|| job(Running::start(self.stats(), &self.queue.running, now, now)))
    }

    /// Runs jobs on this thread, until the pool shrinks or stops and no longer needs the thread.
    pub(crate) fn work(&self) {
        while let Some((job, running)) = self.queue.pop() {
            self.stats().wait.lock().record(running.waited());
            job.run(running);
        }
    }

    /// Returns how many threads the caller must start. Surplus threads exit after their current
    /// job.
    pub(crate) fn resize(&self, threads: usize, capacity: usize) -> usize {
        self.queue.resize(threads, capacity)
    }

    /// Stops counting threads that [`resize`](Self::resize) asked for and that could not be started.
    pub(crate) fn give_up_threads(&self, count: usize) {
        self.queue.give_up_threads(count);
    }

    /// The current number of threads, and the queue's current capacity.
    pub fn size(&self) -> (usize, usize) {
        self.queue.size()
    }

    /// Refuses the queued jobs and any later jobs, and tells the threads to exit.
    pub(crate) fn stop(&self) {
        self.queue.stop();
    }

    /// Jobs that are running, or queued for a caller who still waits.
    pub fn unfinished(&self) -> usize {
        self.queue.unfinished()
    }

    pub fn stats(&self) -> &PoolStats {
        &self.queue.stats
    }
}
