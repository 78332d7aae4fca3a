//! A consumer's stream of messages, which subscribes again after each failure. Runs on the
//! consumer's thread.

use std::cell::Cell;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bosun_context::error::{Error, Result};
use bosun_engine::lifecycle::ReadinessCheck;
use bosun_engine::stats::ConsumerStats;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use tokio::time::{Instant, sleep_until, timeout};

use super::backoff::{self, Backoff};

const SUBSCRIBE_TIMEOUT: Duration = Duration::from_secs(30);

/// Shows whether a consumer is subscribed, in its metrics and in readiness.
pub(super) struct Status {
    pub(super) stats: Arc<ConsumerStats>,
    /// `None` if readiness does not depend on this consumer.
    pub(super) check: Option<ReadinessCheck>,
}

impl Status {
    pub(super) fn set(&self, is_subscribed: bool) {
        self.stats.subscribed.set(is_subscribed.into());
        if let Some(check) = &self.check {
            check.set_failing(!is_subscribed);
        }
    }
}

pub(super) struct Subscription<C> {
    subscribe: C,
    status: Status,
    backoff: Backoff,
    /// When the current stream was opened.
    opened: Cell<Option<Instant>>,
    /// When the next attempt may begin.
    retry_at: Cell<Option<Instant>>,
}

impl<C, F, S, M, E> Subscription<C>
where
    C: FnOnce() -> F + Clone,
    F: Future<Output = Result<S>>,
    S: Stream<Item = Result<M, E>>,
    E: Into<Error>,
{
    pub(super) fn new(subscribe: C, status: Status) -> Self {
        Self {
            subscribe,
            status,
            backoff: Backoff::default(),
            opened: Cell::default(),
            retry_at: Cell::default(),
        }
    }

    /// An endless stream. When the broker's stream fails or ends, this subscribes again.
    pub(super) fn messages(&self) -> impl Stream<Item = M> {
        stream::unfold(None, async |mut open| {
            loop {
                let outcome = AssertUnwindSafe(self.next(&mut open)).catch_unwind().await;
                match outcome.unwrap_or_else(|_| Err(Error::internal("it panicked"))) {
                    Ok(message) => return Some((message, open)),
                    Err(error) => {
                        open = None;
                        self.failed(&error);
                    }
                }
            }
        })
    }

    async fn next(&self, open: &mut Option<Pin<Box<S>>>) -> Result<M> {
        let stream = match open {
            Some(stream) => stream,
            None => open.insert(Box::pin(self.open().await?)),
        };
        let item = stream.next().await;
        let item = item.ok_or_else(|| Error::internal("the stream of messages ended"))?;
        item.map_err(Into::into)
    }

    async fn open(&self) -> Result<S> {
        if let Some(moment) = self.retry_at.take() {
            sleep_until(moment).await;
        }
        let late = |_| Error::internal(format!("no answer in {SUBSCRIBE_TIMEOUT:?}"));
        let subscribing = timeout(SUBSCRIBE_TIMEOUT, self.subscribe.clone()());
        let stream = subscribing.await.map_err(late)??;
        self.opened.set(Some(Instant::now()));
        self.status.set(true);
        tracing::info!(consumer = %self.status.stats.names, "consumer subscribed");
        Ok(stream)
    }

    /// Notes that a message has been settled. Merely receiving a message is no progress, since the
    /// broker may deliver the same message each time.
    pub(super) fn progressed(&self) {
        self.backoff.reset();
    }

    /// Notes that the stream has been dropped or could not be opened, and delays the next attempt.
    pub(super) fn failed(&self, error: &Error) {
        if (self.opened.take()).is_some_and(|since| since.elapsed() >= backoff::LONGEST) {
            self.backoff.reset();
        }
        self.status.set(false);
        self.status.stats.subscribe_failures.increment();
        let (consumer, delay) = (&self.status.stats.names, self.backoff.next());
        let retry_ms = delay.as_millis() as u64;
        tracing::warn!(%consumer, %error, retry_ms, "consumer is not subscribed");
        self.retry_at.set(Some(Instant::now() + delay));
    }
}
