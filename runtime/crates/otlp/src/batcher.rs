//! Takes spans or log records from their queue to a collector, several messages at a time.

use std::iter;
use std::sync::Arc;

use bosun_context::export::{Amount, Queue};
use bosun_engine::os::clock::Throttle;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::collector::Collector;
use super::message::{self, MAX_RECORD_BYTES, MESSAGE_BYTES};
use crate::settings::destination::Batching;

/// One at a time, a collector 100 ms away would take ten messages a second.
const CONCURRENT_EXPORTS: usize = 4;

pub(super) struct Batcher {
    pub(super) queue: Arc<Queue>,
    woken: Arc<Notify>,
    batching: Batching,
    collector: Arc<Collector>,
    /// The dropped records that the log has told of.
    reported: u64,
    reports: Throttle,
}

impl Batcher {
    pub(super) fn new(batching: Batching, collector: Arc<Collector>) -> Self {
        let capacity = Amount {
            records: batching.queue,
            bytes: MAX_RECORD_BYTES,
        };
        // Half of each bound, so that what comes while this thread wakes up still fits.
        let batch = Amount {
            records: batching.batch.min(batching.queue.div_ceil(2)),
            bytes: MESSAGE_BYTES / 2,
        };
        let woken = Arc::new(Notify::new());
        let waker = Arc::clone(&woken);
        Self {
            queue: Arc::new(Queue::new(capacity, batch, move || waker.notify_one())),
            woken,
            batching,
            collector,
            reported: 0,
            reports: Throttle::default(),
        }
    }

    pub(super) async fn run(mut self, exiting: CancellationToken) {
        let mut exports = JoinSet::new();
        loop {
            exiting.run_until_cancelled(self.until_due()).await;
            let is_last = exiting.is_cancelled();
            self.send_queued(&mut exports).await;
            self.report_overflow(is_last);
            if is_last {
                return drop(exports.join_all().await);
            }
        }
    }

    async fn until_due(&self) {
        while self.queue.is_empty() {
            self.woken.notified().await;
        }
        let has_batch = async {
            while !self.queue.has_batch() {
                self.woken.notified().await;
            }
        };
        let _ = tokio::time::timeout(self.batching.delay, has_batch).await;
    }

    async fn send_queued(&self, exports: &mut JoinSet<()>) {
        until_room(exports).await;
        let taken = self.queue.take();
        let mut records = taken.records().zip(iter::repeat(1)).peekable();
        while records.peek().is_some() {
            until_room(exports).await;
            let message =
                message::next(&self.collector.resource, &mut records, self.batching.batch);
            self.queue.release(Amount {
                records: message.items,
                bytes: 0,
            });
            let (queue, dropped) = (Arc::clone(&self.queue), self.queue.dropped.get());
            let has_room = move || queue.dropped.get() == dropped;
            exports.spawn(self.collector.export(message, has_room));
        }
        self.queue.release(Amount {
            records: 0,
            ..taken.amount()
        });
    }

    fn report_overflow(&mut self, is_last: bool) {
        let dropped = self.queue.dropped.get();
        if dropped > self.reported && (is_last || self.reports.allow().is_some()) {
            let (signal, count) = (self.collector.to.signal.as_str(), dropped - self.reported);
            let hint = "the collector does not keep up: sample less, or give it more capacity";
            tracing::warn!(signal, count, hint, "export queue full");
            self.reported = dropped;
        }
    }
}

async fn until_room(exports: &mut JoinSet<()>) {
    while exports.len() >= CONCURRENT_EXPORTS {
        exports.join_next().await;
    }
}
