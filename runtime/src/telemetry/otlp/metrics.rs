//! Makes OTLP's message of Bosun's own metrics and the users' instruments.

use std::time::SystemTime;

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::{
    self as proto, AggregationTemporality, HistogramDataPoint, NumberDataPoint, ResourceMetrics,
    ScopeMetrics,
};

use crate::os::clock;
use crate::os::clock::nanos;
use crate::telemetry::metrics::{Metric, MetricKind, Metrics, Value};

pub(super) fn message(metrics: &Metrics) -> ExportMetricsServiceRequest {
    let unix = |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, nanos);
    let (own, instruments) = (metrics.read_own(), metrics.instruments.collect());
    let times = (unix(own.start), unix(clock::system_time()));
    let mut scope_metrics = vec![ScopeMetrics {
        scope: Some(InstrumentationScope {
            name: own.scope.into(),
            version: env!("CARGO_PKG_VERSION").into(),
            ..Default::default()
        }),
        metrics: Vec::from_iter(own.metrics.into_iter().map(|one| metric(one, times))),
        ..Default::default()
    }];
    scope_metrics.extend(instruments.scope_metrics().map(Into::into));
    ExportMetricsServiceRequest {
        resource_metrics: vec![ResourceMetrics {
            resource: Some((&metrics.instruments.resource).into()),
            scope_metrics,
            ..Default::default()
        }],
    }
}

fn metric(metric: Metric, (start_time_unix_nano, time_unix_nano): (u64, u64)) -> proto::Metric {
    let (mut numbers, mut histograms) = (Vec::new(), Vec::new());
    for (labels, value) in metric.points {
        let attributes = labels.iter().map(Into::into).collect();
        let value = match value {
            Value::Integer(value) => value.into(),
            Value::Float(value) => value.into(),
            Value::Histogram {
                sum,
                bounds,
                counts,
            } => {
                histograms.push(HistogramDataPoint {
                    attributes,
                    start_time_unix_nano,
                    time_unix_nano,
                    count: counts.iter().sum(),
                    sum: Some(sum),
                    bucket_counts: counts,
                    explicit_bounds: bounds,
                    ..Default::default()
                });
                continue;
            }
        };
        numbers.push(NumberDataPoint {
            attributes,
            start_time_unix_nano,
            time_unix_nano,
            value: Some(value),
            ..Default::default()
        });
    }
    let aggregation_temporality = AggregationTemporality::Cumulative.into();
    proto::Metric {
        name: metric.name.into(),
        unit: metric.unit.into(),
        description: metric.description.into(),
        data: Some(match metric.kind {
            MetricKind::Gauge => Data::Gauge(proto::Gauge {
                data_points: numbers,
            }),
            MetricKind::Counter => Data::Sum(proto::Sum {
                data_points: numbers,
                aggregation_temporality,
                is_monotonic: true,
            }),
            MetricKind::Histogram => Data::Histogram(proto::Histogram {
                data_points: histograms,
                aggregation_temporality,
            }),
        }),
        ..Default::default()
    }
}
