//! Exports traces, metrics and logs over OTLP.
//!
//! Spans and log records wait, encoded, in bounded queues. All network I/O is on one thread, `otlp`,
//! so that no reactor ever waits for a collector.
//!
//! The messages are sent from here, and not by `opentelemetry-otlp`, because that takes only what
//! the SDK has recorded, and reactors keep their spans and histograms themselves.

mod batcher;
mod client;
mod collector;
mod logs;
mod message;
mod metrics;
mod reply;

use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{future, io};

use bosun_context::export::{AttributeLimits, Queue};
use bosun_context::trace::{Recorder, Sampler, SpanLimits};
use opentelemetry::KeyValue;
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;
use tokio::runtime::{self, Handle};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::batcher::Batcher;
use self::collector::Collector;
use super::log;
use super::metrics::{About, Metrics, Reading};
use super::settings::OtelSettings;
use super::settings::destination::Signal;
use super::settings::export::{ExportSettings, MetricSettings};

/// The longest that a collector delays the exit.
const FLUSH_LIMIT: Duration = Duration::from_secs(2);

const FAILURES: About = ("bosun.otlp.failures", "", "Exports that were given up.");
const DROPPED: About = (
    "bosun.otlp.dropped",
    "",
    "Spans, log records and data points that no collector has.",
);

pub(super) struct Otlp {
    exporters: Vec<Exporter>,
    sampler: Sampler,
    span_limits: SpanLimits,
    log_limits: AttributeLimits,
    metrics: MetricSettings,
    runtime: Handle,
    /// Each ends once `exiting` is cancelled and it has sent what is left.
    tasks: TaskTracker,
    exiting: CancellationToken,
}

struct Exporter {
    collector: Arc<Collector>,
    /// Metrics have none.
    queue: Option<Arc<Queue>>,
}

impl Otlp {
    /// Starts nothing if there is nowhere to send to.
    pub(super) fn start(settings: OtelSettings) -> io::Result<Option<Self>> {
        let ExportSettings {
            destinations,
            sampler,
            span_limits,
            log_limits,
            metrics,
        } = settings.export;
        if destinations.is_empty() {
            return Ok(None);
        }
        let (runtime, tasks, exiting) = (
            start_thread()?,
            TaskTracker::new(),
            CancellationToken::new(),
        );
        let resource = Resource::from(&settings.resource).encode_to_vec();
        let exporters = destinations.into_iter().map(|to| {
            let batching = to.batching;
            let collector = Arc::new(Collector::new(to, resource.clone(), exiting.clone()));
            let queue = batching.map(|batching| {
                let batcher = Batcher::new(batching, Arc::clone(&collector));
                let queue = Arc::clone(&batcher.queue);
                tasks.spawn_on(batcher.run(exiting.clone()), &runtime);
                queue
            });
            Exporter { collector, queue }
        });
        Ok(Some(Self {
            exporters: exporters.collect(),
            sampler,
            span_limits,
            log_limits,
            metrics,
            runtime,
            tasks,
            exiting,
        }))
    }

    fn exporter(&self, signal: Signal) -> Option<&Exporter> {
        (self.exporters.iter()).find(|one| one.collector.to.signal == signal)
    }

    pub(super) fn recorder(&self) -> Option<Recorder> {
        Some(Recorder {
            queue: self.exporter(Signal::Traces)?.queue.clone()?,
            sampler: self.sampler,
            limits: self.span_limits,
        })
    }

    pub(super) fn log_export(&self) -> Option<log::Export> {
        let (queue, limits) = (self.exporter(Signal::Logs)?.queue.clone()?, self.log_limits);
        Some(Box::new(move |record| logs::push(&queue, record, limits)))
    }

    /// Sends a reading at each interval, and a last one at the flush.
    pub(super) fn export_metrics(&self, source: Metrics) {
        if let Some(Exporter { collector, .. }) = self.exporter(Signal::Metrics) {
            let exiting = self.exiting.clone();
            let periodic = metrics::run(source, self.metrics, Arc::clone(collector), exiting);
            self.tasks.spawn_on(periodic, &self.runtime);
        }
    }

    pub(super) fn read_losses(&self, out: &mut Reading) {
        for Exporter { collector, queue } in &self.exporters {
            let signal = KeyValue::new("signal", collector.to.signal.as_str());
            out.counter(
                FAILURES,
                std::slice::from_ref(&signal),
                collector.failures.get(),
            );
            let overflow = queue.as_ref().map(|queue| ("queue_full", &queue.dropped));
            let others = [
                ("failed", &collector.failed),
                ("rejected", &collector.rejected),
            ];
            for (reason, count) in overflow.into_iter().chain(others) {
                let labels = [signal.clone(), KeyValue::new("reason", reason)];
                out.counter(DROPPED, &labels, count.get());
            }
        }
    }

    /// Sends what is left of all signals side by side, with no more waits between tries.
    pub(super) fn flush(&self) {
        self.exiting.cancel();
        self.tasks.close();
        let (tasks, (busy, all_done)) = (self.tasks.clone(), mpsc::channel::<()>());
        self.runtime.spawn(async move {
            tasks.wait().await;
            drop(busy);
        });
        if all_done.recv_timeout(FLUSH_LIMIT) == Err(mpsc::RecvTimeoutError::Timeout) {
            // No scrape will see these.
            let unsent = |signal| {
                let Exporter { collector, queue } = self.exporter(signal)?;
                Some(collector.in_flight() + queue.as_ref().map_or(0, |queue| queue.len()))
            };
            let [spans, data_points, log_records] = Signal::ALL.map(unsent);
            tracing::warn!(spans, data_points, log_records, "export unfinished at exit");
        }
    }
}

fn start_thread() -> io::Result<Handle> {
    let runtime = runtime::Builder::new_current_thread()
        .enable_all()
        .thread_name("otlp-helper")
        .max_blocking_threads(8)
        .build()?;
    let handle = runtime.handle().clone();
    bosun_engine::os::thread::spawn("otlp", move || {
        // Exporting must not make more to export.
        let _quiet = opentelemetry::Context::enter_telemetry_suppressed_scope();
        runtime.block_on(future::pending::<()>());
    })?;
    Ok(handle)
}
