//! A service's metrics: Bosun's own counters, and users' OpenTelemetry instruments.
//!
//! Nothing is computed until somebody asks. `/metrics` and OTLP are made from the same readings,
//! so the two cannot disagree.

mod background;
mod instruments;
mod process;
mod prometheus;
mod reading;
mod service;

use std::sync::Arc;
use std::time::SystemTime;

use bosun_engine::os::clock;
use bosun_engine::stats::Stats;
use opentelemetry::KeyValue;
use opentelemetry_sdk::metrics::data::ResourceMetrics;

pub use self::instruments::Instruments;
pub use self::reading::{About, Metric, MetricKind, MetricSource, Point, Reading, Value};
use self::service::CommandPools;
pub use self::service::Observed;

/// Reads all the metrics of one service or command.
#[derive(Clone)]
pub struct Metrics {
    sources: Vec<Arc<dyn MetricSource>>,
    instruments: &'static Instruments,
    /// The service's own instruments in a test, where services share the process.
    own: Option<Arc<Instruments>>,
    started: SystemTime,
}

impl Metrics {
    /// Also starts to export the metrics, if there is an exporter.
    pub fn start(service: Arc<Observed>) -> Self {
        Self::of(vec![service])
    }

    /// A command has no port to be scraped on, so its metrics are only exported.
    pub fn start_for_command(stats: Arc<Stats>, mut sources: Vec<Arc<dyn MetricSource>>) {
        sources.push(Arc::new(CommandPools(stats)));
        Self::of(sources);
    }

    fn of(sources: Vec<Arc<dyn MetricSource>>) -> Self {
        let process = super::process();
        let metrics = Self {
            sources,
            instruments: &process.instruments,
            own: process.service_instruments.get().map(|make| make()),
            started: clock::system_time(),
        };
        if let Some(exporter) = &process.exporter {
            exporter.export_metrics(metrics.clone());
        }
        metrics
    }

    /// In Prometheus' text format. This runs the callbacks of users' instruments.
    pub fn to_prometheus(&self) -> String {
        let mut readings = vec![self.read_own()];
        readings.extend(self.own.iter().flat_map(|own| own.read(self.started)));
        readings.extend(self.instruments.read(self.started));
        let resource = self.instruments.resource.iter();
        let resource = resource.map(|(key, value)| KeyValue::new(key.clone(), value.clone()));
        prometheus::encode(&Vec::from_iter(resource), &readings)
    }

    /// Bosun's own metrics. This runs none of the users' code.
    pub fn read_own(&self) -> Reading {
        let mut reading = Reading::new("bosun-runtime", self.started);
        for source in &self.sources {
            source.read(&mut reading);
        }
        process::read(super::process(), &mut reading);
        reading
    }

    /// Users' instruments, in the exporter's temporality. This runs their callbacks.
    pub fn collect_for_export(&self) -> ResourceMetrics {
        self.instruments.collect_for_export()
    }
}
