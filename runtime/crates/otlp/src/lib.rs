//! Exports traces, metrics and logs over OTLP.
//!
//! Spans and log records wait, encoded, in bounded queues. All network I/O is on one thread, `otlp`,
//! so that no reactor ever waits for a collector.
//!
//! The messages are sent from here, and not by `opentelemetry-otlp`, because that takes only what
//! the SDK has recorded, and reactors keep their spans and histograms themselves.
//!
//! This crate is a part of `bosun-runtime`, which is the package to depend on: only what that
//! package re-exports is stable. This crate may depend on `bosun-telemetry` and the crates below
//! that.

mod batcher;
mod client;
mod collector;
mod message;
mod metrics;
mod reply;
mod settings;

use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{future, io};

use bosun_context::export::{AttributeLimits, Queue};
use bosun_context::trace::{Recorder, Sampler, SpanLimits};
use bosun_telemetry::settings::VariableReader;
use bosun_telemetry::{About, Exporter, LogSink, MetricSource, Metrics, Reading};
use opentelemetry::KeyValue;
use opentelemetry_proto::tonic::resource::v1 as proto;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::Temporality;
use prost::Message;
use tokio::runtime::{self, Handle};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::batcher::Batcher;
use self::collector::Collector;
use self::settings::destination::Signal;
use self::settings::{ExportSettings, MetricSettings};

/// The longest that a collector delays the exit.
const FLUSH_LIMIT: Duration = Duration::from_secs(2);

const FAILURES: About = ("bosun.otlp.failures", "", "Exports that were given up.");
const DROPPED: About = (
    "bosun.otlp.dropped",
    "",
    "Spans, log records and data points that no collector has.",
);

struct Otlp {
    pipelines: Vec<Pipeline>,
    sampler: Sampler,
    span_limits: SpanLimits,
    log_limits: AttributeLimits,
    metrics: MetricSettings,
    runtime: Handle,
    /// Each ends once `exiting` is cancelled and it has sent what is left.
    tasks: TaskTracker,
    exiting: CancellationToken,
}

/// One signal's way to its collector.
struct Pipeline {
    collector: Arc<Collector>,
    /// Metrics have none.
    queue: Option<Arc<Queue>>,
}

/// Starts the exporter, unless no collector is configured.
pub fn start(
    variables: &mut VariableReader<'_>,
    resource: &Resource,
) -> io::Result<Option<Box<dyn Exporter>>> {
    let ExportSettings {
        destinations,
        sampler,
        span_limits,
        log_limits,
        metrics,
    } = settings::read(variables);
    if destinations.is_empty() {
        return Ok(None);
    }
    let (runtime, tasks, exiting) = (
        start_thread()?,
        TaskTracker::new(),
        CancellationToken::new(),
    );
    let resource = proto::Resource::from(resource).encode_to_vec();
    let pipelines = destinations.into_iter().map(|to| {
        let batching = to.batching;
        let collector = Arc::new(Collector::new(to, resource.clone(), exiting.clone()));
        let queue = batching.map(|batching| {
            let batcher = Batcher::new(batching, Arc::clone(&collector));
            let queue = Arc::clone(&batcher.queue);
            tasks.spawn_on(batcher.run(exiting.clone()), &runtime);
            queue
        });
        Pipeline { collector, queue }
    });
    Ok(Some(Box::new(Otlp {
        pipelines: pipelines.collect(),
        sampler,
        span_limits,
        log_limits,
        metrics,
        runtime,
        tasks,
        exiting,
    })))
}

impl Otlp {
    fn pipeline(&self, signal: Signal) -> Option<&Pipeline> {
        (self.pipelines.iter()).find(|one| one.collector.to.signal == signal)
    }
}

impl MetricSource for Otlp {
    fn read(&self, out: &mut Reading) {
        for Pipeline { collector, queue } in &self.pipelines {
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
}

impl Exporter for Otlp {
    fn span_sink(&self) -> Option<Recorder> {
        Some(Recorder {
            queue: self.pipeline(Signal::Traces)?.queue.clone()?,
            sampler: self.sampler,
            limits: self.span_limits,
        })
    }

    fn log_sink(&self) -> Option<LogSink> {
        Some(LogSink {
            queue: self.pipeline(Signal::Logs)?.queue.clone()?,
            limits: self.log_limits,
        })
    }

    fn temporality(&self) -> Temporality {
        self.metrics.temporality
    }

    fn export_metrics(&self, source: Metrics) {
        if let Some(Pipeline { collector, .. }) = self.pipeline(Signal::Metrics) {
            let exiting = self.exiting.clone();
            let periodic = metrics::run(source, self.metrics, Arc::clone(collector), exiting);
            self.tasks.spawn_on(periodic, &self.runtime);
        }
    }

    /// Sends what is left of all signals side by side, with no more waits between tries.
    fn flush(&self) {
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
                let Pipeline { collector, queue } = self.pipeline(signal)?;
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
