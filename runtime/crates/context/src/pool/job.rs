//! One job: its closure, the request it serves, and the way back to its caller.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use bosun_engine::os::clock::Moment;
use bosun_engine::pool::{Job, JobPool, Running};
use bosun_engine::stats::{PoolStats, Refusal};
use opentelemetry::KeyValue;
use tokio::sync::oneshot;

use crate::error::JobError;
use crate::trace::JobSpan;
use crate::{RequestContext, RequestScope};

pub(super) struct PendingJob<F, T> {
    request: RequestScope,
    span: JobSpan,
    closure: F,
    reply: oneshot::Sender<Result<T, JobError>>,
}

impl<F, T> PendingJob<F, T> {
    pub(super) fn new(
        stats: &PoolStats,
        closure: F,
    ) -> (Self, oneshot::Receiver<Result<T, JobError>>) {
        let (reply, result) = oneshot::channel();
        let job = Self {
            span: span(stats),
            request: crate::current(),
            closure,
            reply,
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
