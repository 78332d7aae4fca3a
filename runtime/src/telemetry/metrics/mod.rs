//! A service's metrics: Bosun's own counters, and users' OpenTelemetry instruments.
//!
//! Nothing is computed until somebody asks. A reading is made as an OTLP message, and `/metrics` is
//! that message as text, so the two cannot disagree.

mod process;
mod prometheus;
mod reading;
mod service;

use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::metrics::v1::{ResourceMetrics, ScopeMetrics};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::metrics::reader::MetricReader;
use opentelemetry_sdk::metrics::{
    InstrumentKind, ManualReader, Pipeline, SdkMeterProvider, Temporality, data,
};

use self::reading::Reading;
pub(crate) use self::service::Observed;

#[derive(Clone)]
pub(crate) struct Metrics {
    service: Arc<Observed>,
    started: SystemTime,
}

impl Metrics {
    /// Also starts to send them over OTLP, if that is on.
    pub(crate) fn start(service: Arc<Observed>) -> Self {
        let started = SystemTime::now();
        let metrics = Self { service, started };
        if let Some(otlp) = &super::process().otlp {
            let metrics = metrics.clone();
            otlp.export_metrics(Arc::new(move || ExportMetricsServiceRequest {
                resource_metrics: vec![metrics.read()],
            }));
        }
        metrics
    }

    /// In Prometheus' text format. This runs the callbacks of users' instruments.
    pub(crate) fn to_prometheus(&self) -> String {
        prometheus::encode(&self.read())
    }

    fn read(&self) -> ResourceMetrics {
        let telemetry = super::process();
        let mut reading = Reading::since(self.started);
        self.service.read(&mut reading);
        process::read(telemetry, &mut reading);
        let own = ScopeMetrics {
            scope: Some(InstrumentationScope {
                name: env!("CARGO_PKG_NAME").into(),
                version: env!("CARGO_PKG_VERSION").into(),
                ..Default::default()
            }),
            metrics: reading.finish(),
            ..Default::default()
        };
        ResourceMetrics {
            resource: Some((&telemetry.instruments.resource).into()),
            scope_metrics: [vec![own], telemetry.instruments.read()].concat(),
            ..Default::default()
        }
    }
}

/// What `opentelemetry::global::meter` records.
pub(super) struct Instruments {
    reader: SharedReader,
    resource: Resource,
}

impl Instruments {
    pub(super) fn install(resource: Resource) -> Self {
        let reader = SharedReader::default();
        let provider = SdkMeterProvider::builder().with_reader(reader.clone());
        opentelemetry::global::set_meter_provider(provider.build());
        Self { reader, resource }
    }

    fn read(&self) -> Vec<ScopeMetrics> {
        let mut all = data::ResourceMetrics::default();
        if let Err(error) = self.reader.collect(&mut all) {
            tracing::warn!(%error, "instruments not read");
        }
        let mut scopes = Vec::from_iter(all.scope_metrics());
        scopes.sort_by_key(|metrics| metrics.scope().name());
        scopes.into_iter().map(Into::into).collect()
    }
}

/// The provider wants to own its reader, and we want to call it.
#[derive(Clone, Debug, Default)]
struct SharedReader(Arc<ManualReader>);

impl MetricReader for SharedReader {
    fn register_pipeline(&self, pipeline: Weak<Pipeline>) {
        self.0.register_pipeline(pipeline);
    }

    fn collect(&self, into: &mut data::ResourceMetrics) -> OTelSdkResult {
        self.0.collect(into)
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.0.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.0.shutdown_with_timeout(timeout)
    }

    fn temporality(&self, kind: InstrumentKind) -> Temporality {
        self.0.temporality(kind)
    }
}
