//! Where a consumer's handlers run.

use std::sync::Arc;

use bosun_context::error::Result;
use futures_util::future::Either;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

/// Runs handlers on the workers' runtimes or, if it has none, on the consumer's own thread.
#[derive(Clone)]
pub struct Executor {
    /// Each handle's reference count is that worker's load: a message holds a clone while it runs
    /// there.
    workers: Arc<[Arc<Handle>]>,
}

impl Executor {
    pub fn new(workers: impl IntoIterator<Item = Handle>) -> Self {
        Self {
            workers: workers.into_iter().map(Arc::new).collect(),
        }
    }

    /// Dropping the result cancels `work`.
    pub(super) fn run<F>(&self, work: F) -> impl Future<Output = Result<()>> + use<F>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let least_loaded = self.workers.iter().min_by_key(|one| Arc::strong_count(one));
        let Some(worker) = least_loaded.cloned() else {
            return Either::Left(work);
        };
        let task = AbortOnDropHandle::new(worker.spawn(work));
        Either::Right(async move {
            let _load = worker;
            task.await?
        })
    }
}
