//! The seam for an exporter, which sends spans, log records and metrics to a collector.

use std::io;

use bosun_context::trace::Recorder;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::Temporality;

use crate::log::LogSink;
use crate::metrics::{MetricSource, Metrics};
use crate::settings::VariableReader;

/// Reads the exporter's variables and starts it. Returns `None` if no collector is configured.
pub type StartExporter =
    fn(&mut VariableReader<'_>, &Resource) -> io::Result<Option<Box<dyn Exporter>>>;

/// Has a sink for each signal that it exports. As a [`MetricSource`], it reports its own losses.
pub trait Exporter: MetricSource {
    fn span_sink(&self) -> Option<Recorder>;

    fn log_sink(&self) -> Option<LogSink>;

    /// The temporality in which the exporter reads users' instruments.
    fn temporality(&self) -> Temporality;

    /// Starts to send readings of `metrics`: one at each interval, and a last one at the flush.
    fn export_metrics(&self, metrics: Metrics);

    /// Sends what is still queued. Returns within a few seconds, whatever the collector does.
    fn flush(&self);
}
