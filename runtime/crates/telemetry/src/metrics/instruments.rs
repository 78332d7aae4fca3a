//! What users record through `opentelemetry::global::meter`.

use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use opentelemetry::InstrumentationScope;
use opentelemetry::metrics::{Meter, MeterProvider};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::metrics::data::{self, AggregatedMetrics, MetricData};
use opentelemetry_sdk::metrics::reader::MetricReader;
use opentelemetry_sdk::metrics::{
    InstrumentKind, ManualReader, Pipeline, SdkMeterProvider, Temporality,
};

use super::reading::{Metric, MetricKind, Point, Reading, Value};

/// A meter provider, with the means to read its instruments.
pub struct Instruments {
    pub(crate) provider: SdkMeterProvider,
    reader: SharedReader,
    /// For OTLP, if that is not cumulative as Prometheus' reader is.
    delta_reader: Option<SharedReader>,
    pub(crate) resource: Resource,
}

impl Instruments {
    pub(crate) fn new(resource: Resource, exported: Temporality) -> Self {
        let reader = SharedReader::default();
        let mut provider = SdkMeterProvider::builder().with_reader(reader.clone());
        let delta_reader = (exported != Temporality::Cumulative).then(|| {
            SharedReader(
                ManualReader::builder()
                    .with_temporality(exported)
                    .build()
                    .into(),
            )
        });
        if let Some(reader) = &delta_reader {
            provider = provider.with_reader(reader.clone());
        }
        Self {
            provider: provider.build(),
            reader,
            delta_reader,
            resource,
        }
    }

    /// A new provider with the same resource, whose instruments only `/metrics` reads.
    pub fn sibling(&self) -> Self {
        Self::new(self.resource.clone(), Temporality::Cumulative)
    }

    pub fn meter(&self, scope: InstrumentationScope) -> Meter {
        self.provider.meter_with_scope(scope)
    }

    pub(super) fn collect_for_export(&self) -> data::ResourceMetrics {
        self.delta_reader.as_ref().unwrap_or(&self.reader).read()
    }

    /// One reading for each library, by name.
    pub(super) fn read(&self, start: SystemTime) -> Vec<Reading> {
        let reading = |scope: &data::ScopeMetrics| Reading {
            metrics: scope.metrics().filter_map(metric).collect(),
            ..Reading::new(scope.scope().name().to_owned(), start)
        };
        let mut readings = Vec::from_iter(self.reader.read().scope_metrics().map(reading));
        readings.sort_by(|a, b| a.scope.cmp(&b.scope));
        readings
    }
}

fn metric(metric: &data::Metric) -> Option<Metric> {
    let (kind, points) = match metric.data() {
        AggregatedMetrics::F64(data) => points(data, |sum| sum),
        AggregatedMetrics::U64(data) => points(data, |sum| sum as f64),
        AggregatedMetrics::I64(data) => points(data, |sum| sum as f64),
    }?;
    Some(Metric {
        name: metric.name().to_owned().into(),
        unit: metric.unit().to_owned().into(),
        description: metric.description().to_owned().into(),
        kind,
        points,
    })
}

fn points<T: Copy + Into<Value>>(
    data: &MetricData<T>,
    to_float: fn(T) -> f64,
) -> Option<(MetricKind, Vec<Point>)> {
    Some(match data {
        MetricData::Gauge(gauge) => {
            let point =
                |p: &data::GaugeDataPoint<T>| (p.attributes().cloned().collect(), p.value().into());
            (MetricKind::Gauge, gauge.data_points().map(point).collect())
        }
        MetricData::Sum(sum) => {
            let point =
                |p: &data::SumDataPoint<T>| (p.attributes().cloned().collect(), p.value().into());
            let kind = match sum.is_monotonic() {
                true => MetricKind::Counter,
                false => MetricKind::UpDownCounter,
            };
            (kind, sum.data_points().map(point).collect())
        }
        MetricData::Histogram(histogram) => {
            let point = |p: &data::HistogramDataPoint<T>| {
                let value = Value::Histogram {
                    sum: to_float(p.sum()),
                    bounds: p.bounds().collect(),
                    // Without bounds there are no buckets either.
                    counts: match p.bounds().next() {
                        Some(_) => p.bucket_counts().collect(),
                        None => vec![p.count()],
                    },
                };
                (p.attributes().cloned().collect(), value)
            };
            (
                MetricKind::Histogram,
                histogram.data_points().map(point).collect(),
            )
        }
        // Only a view makes one, and the provider has none.
        MetricData::ExponentialHistogram(_) => return None,
    })
}

/// The provider wants to own its reader, and we want to call it.
#[derive(Clone, Debug, Default)]
struct SharedReader(Arc<ManualReader>);

impl SharedReader {
    /// This runs the instruments' callbacks.
    fn read(&self) -> data::ResourceMetrics {
        let mut all = data::ResourceMetrics::default();
        if let Err(error) = self.collect(&mut all) {
            tracing::warn!(%error, "instruments not read");
        }
        all
    }
}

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
