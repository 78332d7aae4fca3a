//! A consumer's loop: takes messages up to its concurrency, and finishes them when the service
//! stops.
//!
//! Invariant: once a message could not be settled, its stream is read no further. To *settle* a
//! message is to `ack` or `nack` it. On a broker that commits offsets, the next message's `ack`
//! would commit past the unsettled message.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bosun_context::error::{Error, Result};
use bosun_engine::lifecycle::{Lifecycle, Phase};
use bosun_engine::stats::{ConsumerStats, Stats};
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{Stream, StreamExt};
use tokio::task::coop;

use super::executor::Executor;
use super::message::Message;
use super::process::Processor;
use super::spec::ConsumerSpec;
use super::subscription::{Status, Subscription};

/// A consumer that has not started.
pub struct Consumer {
    pub name: String,
    run: Box<dyn FnOnce(Executor) -> LocalBoxFuture<'static, ()> + Send>,
}

impl Consumer {
    /// From now on the consumer has metrics, and fails readiness until it has subscribed.
    ///
    /// The error is a mistake in `spec`, with its remedy.
    pub fn new<M, S, E, SF, HF>(
        spec: ConsumerSpec,
        (stats, lifecycle, default_timeout): (&Stats, &Lifecycle, Duration),
        subscribe: impl FnOnce() -> SF + Clone + Send + 'static,
        handler: impl FnOnce(Arc<M>) -> HF + Clone + Send + 'static,
    ) -> Result<Self, String>
    where
        M: Message,
        S: Stream<Item = Result<M, E>> + 'static,
        E: Into<Error> + 'static,
        SF: Future<Output = Result<S>> + 'static,
        HF: Future<Output = Result<()>> + Send + 'static,
    {
        spec.check()?;
        let name = spec.names.to_string();
        let own = Arc::new(ConsumerStats::new(spec.names));
        let mut all = stats.consumers.lock();
        if all.iter().any(|other| other.names.to_string() == name) {
            return Err(format!(
                "there is already a consumer of {name}; raise its concurrency, or give each a `group`"
            ));
        }
        all.push(Arc::clone(&own));

        let status = Status {
            stats: Arc::clone(&own),
            check: (spec.affects_readiness)
                .then(|| lifecycle.add_check(&format!("consumer {name}"))),
        };
        status.set(false);
        let timeout = spec.timeout.unwrap_or(default_timeout);
        let processor = Arc::new(Processor::new(Arc::clone(&own), timeout));
        let (lifecycle, concurrency) = (lifecycle.clone(), spec.concurrency);
        let run = move |executor: Executor| -> LocalBoxFuture<'static, ()> {
            let start = move |message| {
                executor.run(Arc::clone(&processor).process(message, handler.clone()))
            };
            let subscription = Subscription::new(subscribe, status);
            Box::pin(consume(subscription, start, concurrency, own, lifecycle))
        };
        let run = Box::new(run);
        Ok(Self { name, run })
    }

    /// Returns once the service is stopping, and every message that was taken is settled or
    /// cancelled.
    pub async fn run(self, executor: Executor) {
        (self.run)(executor).await;
    }
}

async fn consume<M, S, E, SF, F>(
    subscription: Subscription<impl FnOnce() -> SF + Clone>,
    start: impl Fn(M) -> F,
    concurrency: usize,
    stats: Arc<ConsumerStats>,
    lifecycle: Lifecycle,
) where
    S: Stream<Item = Result<M, E>>,
    E: Into<Error>,
    SF: Future<Output = Result<S>>,
    F: Future<Output = Result<()>>,
{
    let mut in_flight = FuturesUnordered::new();
    let mut messages = Box::pin(subscription.messages());
    // After a failed settlement, the messages in flight finish before the consumer subscribes
    // again.
    let mut is_paused = false;
    // No load balancer has to withdraw a consumer, so the drain's delay does not apply.
    let mut told_to_stop = pin!(lifecycle.reached(Phase::Unready));
    loop {
        is_paused &= !in_flight.is_empty();
        tokio::select! {
            biased;
            () = &mut told_to_stop => break,
            Some(settled) = in_flight.next() => match settled {
                _ if is_paused => {}
                Ok(()) => subscription.progressed(),
                Err(error) => {
                    messages.set(subscription.messages());
                    subscription.failed(&error);
                    is_paused = true;
                }
            },
            Some(message) = messages.next(), if !is_paused && in_flight.len() < concurrency => {
                stats.consumed.increment();
                in_flight.push(start(message));
            }
        }
        stats.in_flight.set(in_flight.len() as u64);
        // A stream that is always ready would otherwise never let this task yield.
        coop::consume_budget().await;
    }

    drop(messages);
    stats.subscribed.set(0);
    let mut out_of_time = pin!(lifecycle.reached(Phase::Stopping));
    while !in_flight.is_empty() {
        tokio::select! {
            biased;
            () = &mut out_of_time => break,
            _ = in_flight.next() => stats.in_flight.set(in_flight.len() as u64),
        }
    }
}
