//! Bounded pools for blocking and CPU-heavy work.
//!
//! A pool is a queue. The engine supplies its threads, each of which calls [`Pool::work`].

mod job;
mod queue;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

// The queue takes its locks from here, so that a test can give it others.
use parking_lot as sync;

use self::job::Job;
use self::queue::Queue;
use crate::error::JobError;
use crate::stats::PoolStats;

/// Threads that take blocking or CPU-heavy work off the reactors.
///
/// Get one from [`App::business`](crate::App::business) or [`App::pool`](crate::App::pool). Clones
/// share the threads.
#[derive(Clone)]
pub struct Pool {
    queue: Arc<Queue>,
    inline: bool,
}

impl Pool {
    /// A pool with no threads yet. An `inline` one runs each job on the thread that submits it.
    pub(crate) fn new(stats: Arc<PoolStats>, inline: bool) -> Self {
        Self {
            queue: Arc::new(Queue::new(stats)),
            inline,
        }
    }

    /// Runs `job` on one of the pool's threads and waits for its result.
    ///
    /// An overloaded pool refuses at once. A job that is still queued when this future is dropped,
    /// or when the request's deadline passes, never runs. One that has started runs to its end, and
    /// the drain waits for it.
    pub async fn run<T, F>(&self, job: F) -> Result<T, JobError>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        if self.inline {
            return job::run_inline(self.stats(), &self.queue.running, job);
        }
        let (job, result) = Job::new(self.stats(), job);
        self.queue.push(job);
        // A job goes unanswered only when its thread's loop dies.
        result.await.unwrap_or(Err(JobError::Panicked))
    }

    /// Runs jobs until the pool has one thread too many.
    pub(crate) fn work(&self) {
        while let Some((job, running)) = self.queue.pop() {
            job.run(running);
        }
    }

    /// Returns how many threads the caller must start. Surplus ones leave after their current job.
    pub(crate) fn resize(&self, threads: usize, capacity: usize) -> usize {
        self.queue.resize(threads, capacity)
    }

    /// The threads and the queue's capacity in force.
    pub(crate) fn size(&self) -> (usize, usize) {
        self.queue.size()
    }

    /// Refuses the queued jobs and any later ones, and lets the threads go.
    pub(crate) fn stop(&self) {
        self.queue.stop();
    }

    /// Jobs that are running, or queued for a caller who still waits.
    pub(crate) fn unfinished(&self) -> usize {
        self.queue.unfinished()
    }

    pub(crate) fn stats(&self) -> &PoolStats {
        &self.queue.stats
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pool").field(&self.stats().name).finish()
    }
}
