//! The handle through which a handler gives work to one of the engine's pools.

mod job;

use std::fmt;

use bosun_engine::pool::JobPool;

use self::job::PendingJob;
use crate::error::JobError;

/// Threads that take blocking or CPU-heavy work off the reactors.
///
/// Get one from `App::business` or `App::pool`. Clones share the threads.
#[derive(Clone)]
pub struct Pool(JobPool);

impl Pool {
    #[doc(hidden)]
    pub fn new(pool: JobPool) -> Self {
        Self(pool)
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
        if self.0.is_inline() {
            return job::run_inline(&self.0, job);
        }
        let (job, result) = PendingJob::new(self.0.stats(), job);
        self.0.submit(Box::new(job));
        result.await
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pool").field(&self.0.stats().name).finish()
    }
}
