//! Work that must finish even if its caller leaves.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use bosun_context::RequestScope;
use bosun_context::error::{Error, Result};
use bosun_engine::stats::Stats;
use futures_util::FutureExt;
use tokio::sync::oneshot;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

/// Runs work to completion, whatever becomes of the request that started it.
///
/// When a client hangs up or a request times out, the handler's future is dropped at whichever
/// `await` it has reached. Put steps that must not be left half-done in here.
///
/// ```
/// # async fn charge() -> bosun::Result<()> { Ok(()) }
/// # async fn ship() -> bosun::Result<u32> { Ok(1) }
/// async fn order(tasks: &bosun::Tasks) -> bosun::Result<u32> {
///     let steps = async {
///         charge().await?;
///         ship().await
///     };
///     tasks.finish(steps).await
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Tasks {
    pub(super) tracker: TaskTracker,
    pub(super) stats: Arc<Stats>,
    limit: usize,
}

impl Tasks {
    pub(super) fn new(limit: usize, stats: Arc<Stats>) -> Self {
        Self {
            tracker: TaskTracker::new(),
            stats,
            limit,
        }
    }

    /// Starts `work` now. Awaiting the result is optional.
    ///
    /// The work keeps the request's id and trace, has no deadline, and is awaited by the drain. If
    /// it fails after the caller has left, the error is logged. Beyond `BOSUN_MAX_REQUESTS` of
    /// these at once, it is not started and the result is an [unavailable](Error::unavailable)
    /// error.
    pub fn finish<T, F>(&self, work: F) -> impl Future<Output = Result<T>> + Send + use<T, F>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let (reply, result) = oneshot::channel();
        let unread = Unread(None, Arc::clone(&self.stats));
        if self.running() >= self.limit {
            let _ = reply.send(unread.holding(Err(Error::overloaded())));
        } else {
            let request =
                bosun_context::with_current(|request| RequestScope::new(request.detached().into()));
            let task = async move { drop(reply.send(unread.holding(guarded(work).await))) };
            let task = bosun_context::scope(request.unwrap_or_default(), task.in_current_span());
            self.tracker.spawn(task);
        }
        result.map(|outcome| {
            let outcome = outcome.ok().and_then(|mut unread| unread.0.take());
            outcome.unwrap_or_else(|| Err(Error::shutting_down()))
        })
    }

    pub(super) fn running(&self) -> usize {
        self.tracker.len()
    }
}

/// A task's outcome on its way to the caller. An error that nobody takes is logged.
struct Unread<T>(Option<Result<T>>, Arc<Stats>);

impl<T> Unread<T> {
    fn holding(mut self, outcome: Result<T>) -> Self {
        self.0 = Some(outcome);
        self
    }
}

impl<T> Drop for Unread<T> {
    fn drop(&mut self) {
        if let Some(Err(error)) = &self.0 {
            self.1.task_failures.increment();
            tracing::error!(%error, "task failed");
        }
    }
}

/// Turns a panic, which the panic hook has logged, into an error.
pub(super) async fn guarded<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = AssertUnwindSafe(work).catch_unwind().await;
    outcome.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
        let text = text.unwrap_or("no message");
        Err(Error::internal(format!("it panicked: {text}")))
    })
}
