//! Collects values into OTLP's metric messages.

use std::time::{Duration, SystemTime};

use opentelemetry::KeyValue;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value;
use opentelemetry_proto::tonic::metrics::v1::{
    self as otlp, AggregationTemporality, HistogramDataPoint, Metric, NumberDataPoint,
};

use crate::os::clock::nanos;
use crate::stats::Histogram;

/// A metric's name, unit and description.
pub(super) type About = (&'static str, &'static str, &'static str);

/// Values taken at one moment. Those added under one name become the points of one metric.
pub(super) struct Reading {
    metrics: Vec<Metric>,
    start: u64,
    now: u64,
}

impl Reading {
    pub(super) fn since(start: SystemTime) -> Self {
        let unix = |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, nanos);
        Self {
            metrics: Vec::new(),
            start: unix(start),
            now: unix(SystemTime::now()),
        }
    }

    /// When counting began, in seconds since the Unix epoch.
    pub(super) fn start(&self) -> f64 {
        Duration::from_nanos(self.start).as_secs_f64()
    }

    pub(super) fn gauge(&mut self, about: About, labels: &[KeyValue], value: impl Into<Value>) {
        let point = self.point(labels, value.into());
        if let Data::Gauge(gauge) = self.data(about, || Data::Gauge(Default::default())) {
            gauge.data_points.push(point);
        }
    }

    pub(super) fn counter(&mut self, about: About, labels: &[KeyValue], value: impl Into<Value>) {
        let point = self.point(labels, value.into());
        let empty = || {
            Data::Sum(otlp::Sum {
                data_points: Vec::new(),
                aggregation_temporality: AggregationTemporality::Cumulative.into(),
                is_monotonic: true,
            })
        };
        if let Data::Sum(sum) = self.data(about, empty) {
            sum.data_points.push(point);
        }
    }

    pub(super) fn histogram(&mut self, about: About, labels: &[KeyValue], value: &Histogram) {
        let point = HistogramDataPoint {
            attributes: labels.iter().map(Into::into).collect(),
            start_time_unix_nano: self.start,
            time_unix_nano: self.now,
            count: value.count(),
            sum: Some(value.sum.as_secs_f64()),
            bucket_counts: value.buckets.into(),
            explicit_bounds: Histogram::BOUNDS.map(|nanos| nanos as f64 / 1e9).into(),
            ..Default::default()
        };
        let empty = || {
            Data::Histogram(otlp::Histogram {
                data_points: Vec::new(),
                aggregation_temporality: AggregationTemporality::Cumulative.into(),
            })
        };
        if let Data::Histogram(histogram) = self.data(about, empty) {
            histogram.data_points.push(point);
        }
    }

    pub(super) fn finish(self) -> Vec<Metric> {
        self.metrics
    }

    fn point(&self, labels: &[KeyValue], value: Value) -> NumberDataPoint {
        NumberDataPoint {
            attributes: labels.iter().map(Into::into).collect(),
            start_time_unix_nano: self.start,
            time_unix_nano: self.now,
            value: Some(value),
            ..Default::default()
        }
    }

    fn data(&mut self, (name, unit, description): About, empty: fn() -> Data) -> &mut Data {
        let known = self.metrics.iter().rposition(|metric| metric.name == name);
        let index = known.unwrap_or_else(|| {
            self.metrics.push(Metric {
                name: name.into(),
                unit: unit.into(),
                description: description.into(),
                ..Default::default()
            });
            self.metrics.len() - 1
        });
        self.metrics[index].data.get_or_insert_with(empty)
    }
}
