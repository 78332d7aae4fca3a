//! One job: its closure, the request it serves, and the way back to its caller.
//!
//! Invariant: the caller owns the closure until a pool thread starts the job. A closure that never
//! runs is therefore dropped by its own request, and not by whichever thread clears the queue.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bosun_engine::os::clock::Moment;
use bosun_engine::pool::{Job, JobPool, Running};
use bosun_engine::stats::{PoolStats, Refusal};
use opentelemetry::KeyValue;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::error::JobError;
use crate::trace::JobSpan;
use crate::{RequestContext, RequestScope};

pub(super) struct PendingJob<F, T> {
    request: RequestScope,
    span: JobSpan,
    closure: Weak<Mutex<Option<F>>>,
    reply: oneshot::Sender<Result<T, JobError>>,
}

impl<F, T> PendingJob<F, T> {
    /// The job, and the future of its result, which owns the closure.
    pub(super) fn new(
        stats: &PoolStats,
        closure: F,
    ) -> (Self, impl Future<Output = Result<T, JobError>> + use<F, T>) {
        let (reply, result) = oneshot::channel();
        let closure = Arc::new(Mutex::new(Some(closure)));
        let job = Self {
            span: span(stats),
            request: crate::current(),
            closure: Arc::downgrade(&closure),
            reply,
        };
        let result = async move {
            let _closure = closure;
            // A job goes unanswered only when its thread's loop dies.
            result.await.unwrap_or(Err(JobError::Panicked))
        };
        (job, result)
    }
}

impl<F: FnOnce() -> T + Send, T: Send> Job for PendingJob<F, T> {
    fn refusal(&self, now: Moment) -> Option<Refusal> {
        if self.request.get().is_some_and(|r| r.deadline() <= now) {
            Some(Refusal::Expired)
        } else {
            self.reply.is_closed().then_some(Refusal::Abandoned)
        }
    }

    fn run(self: Box<Self>, running: Running<'_>) {
        let Self {
            mut request,
            span,
            closure,
            reply,
        } = *self;
        // The caller may have left since the queue last asked.
        let Some(closure) = closure.upgrade().and_then(|shared| shared.lock().take()) else {
            return span.fail(Refusal::Abandoned.as_str());
        };
        span.set(|| [seconds("bosun.pool.wait.duration", running.waited())]);
        span.event("started");
        request.enter(|| drop(reply.send(call(closure, span, running))));
    }

    fn refuse(self: Box<Self>, reason: Refusal) {
        self.span.fail(reason.as_str());
        drop(self.span);
        let _ = self.reply.send(Err(match reason {
            Refusal::QueueFull | Refusal::Overloaded | Refusal::Abandoned => JobError::Overloaded,
            Refusal::Expired => JobError::Expired,
            Refusal::Stopped => JobError::Stopped,
        }));
    }
}

pub(super) fn run_inline<T>(pool: &JobPool, closure: impl FnOnce() -> T) -> Result<T, JobError> {
    let now = Moment::now();
    if crate::with_current(RequestContext::deadline).is_some_and(|deadline| deadline <= now) {
        pool.stats().refused(Refusal::Expired).increment();
        return Err(JobError::Expired);
    }
    pool.run_inline(now, |running| call(closure, span(pool.stats()), running))
}

fn call<T>(
    closure: impl FnOnce() -> T,
    span: JobSpan,
    running: Running<'_>,
) -> Result<T, JobError> {
    let outcome = span.in_scope(|| catch_unwind(AssertUnwindSafe(closure)));
    span.set(|| [seconds("bosun.pool.run.duration", running.elapsed())]);
    outcome.map_err(|_| {
        span.fail("panic");
        running.count_panic();
        JobError::Panicked
    })
}

/// A job's span lasts from when the job is queued until it has run or is refused.
fn span(stats: &PoolStats) -> JobSpan {
    JobSpan::start(|| format!("pool {}", stats.name))
}

fn seconds(name: &'static str, time: Duration) -> KeyValue {
    KeyValue::new(name, time.as_secs_f64())
}
