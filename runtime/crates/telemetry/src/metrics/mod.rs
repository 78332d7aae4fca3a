//! A service's metrics: Bosun's own counters, and users' OpenTelemetry instruments.
//!
//! Nothing is computed until somebody asks. `/metrics` and OTLP are made from the same readings,
//! so the two cannot disagree.

mod background;
#[cfg(feature = "client")]
mod calls;
mod instruments;
mod per_service;
mod process;
mod prometheus;
mod reading;
mod service;

use std::sync::Arc;
use std::time::SystemTime;

use bosun_engine::os::clock;
use bosun_engine::stats::Stats;
use opentelemetry::KeyValue;

pub(super) use self::instruments::Instruments;
pub(super) use self::per_service::PerServiceProvider;
pub(super) use self::reading::{About, Reading};
#[cfg(feature = "otlp")]
pub(super) use self::reading::{Metric, MetricKind, Value};
pub use self::service::Observed;

#[derive(Clone)]
enum Source {
    Service(Arc<Observed>),
    /// Of all that a service has, a command has only pools.
    Command(Arc<Stats>),
}

#[derive(Clone)]
pub struct Metrics {
    source: Source,
    pub(super) instruments: &'static Instruments,
    /// In a test, where services share the process.
    own: Option<Arc<Instruments>>,
    #[cfg(feature = "client")]
    caller: Arc<bosun_client::Caller>,
    started: SystemTime,
}

impl Metrics {
    /// Also starts to send them over OTLP, if that is on.
    pub fn start(service: Arc<Observed>) -> Self {
        Self::of(Source::Service(service))
    }

    /// A command has no port to be scraped on, so these leave only over OTLP.
    pub fn start_for_command(stats: Arc<Stats>) {
        Self::of(Source::Command(stats));
    }

    fn of(source: Source) -> Self {
        let process = super::process();
        let metrics = Self {
            source,
            instruments: &process.instruments,
            own: per_service::register(&process.instruments),
            #[cfg(feature = "client")]
            caller: bosun_client::Caller::current(),
            started: clock::system_time(),
        };
        if let Some(otlp) = &process.otlp {
            otlp.export_metrics(metrics.clone());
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

    pub(super) fn read_own(&self) -> Reading {
        let mut reading = Reading::new("bosun-runtime", self.started);
        match &self.source {
            Source::Service(service) => service.read(&mut reading),
            Source::Command(stats) => {
                for pool in &stats.pools {
                    service::read_pool(pool, &mut reading);
                }
            }
        }
        #[cfg(feature = "client")]
        calls::read(&self.caller, &mut reading);
        process::read(super::process(), &mut reading);
        reading
    }
}
