//! The values of metrics at one moment, in a form that both Prometheus' and OTLP's are made from.

use std::borrow::Cow;
use std::collections::HashMap;
use std::time::SystemTime;

use bosun_engine::stats::Histogram;
use opentelemetry::KeyValue;

/// A metric's name, unit and description.
pub type About = (&'static str, &'static str, &'static str);

/// Declares each metric's name, unit and description.
#[macro_export]
macro_rules! metrics {
    ($($constant:ident $name:literal $unit:literal $description:literal)*) => {
        $(const $constant: About = ($name, $unit, $description);)*
    };
}

/// Something that keeps its own counts, and adds their values to each reading.
pub trait MetricSource: Send + Sync {
    /// Must not block, or run users' code.
    fn read(&self, out: &mut Reading);
}

/// Values added under one name become the points of one metric.
#[derive(Clone)]
pub struct Reading {
    /// The library that the metrics are from.
    pub scope: Cow<'static, str>,
    /// When counting began.
    pub start: SystemTime,
    pub metrics: Vec<Metric>,
}

#[derive(Clone)]
pub struct Metric {
    pub name: Cow<'static, str>,
    pub unit: Cow<'static, str>,
    pub description: Cow<'static, str>,
    pub kind: MetricKind,
    pub points: Vec<Point>,
}

pub type Point = (Vec<KeyValue>, Value);

#[derive(Clone, Copy, PartialEq)]
pub enum MetricKind {
    Gauge,
    /// A level that can be added up over processes. Prometheus calls it a gauge.
    UpDownCounter,
    Counter,
    Histogram,
}

impl MetricKind {
    pub fn only_grows(self) -> bool {
        matches!(self, Self::Counter | Self::Histogram)
    }
}

#[derive(Clone)]
pub enum Value {
    Integer(i64),
    Float(f64),
    Histogram {
        sum: f64,
        bounds: Vec<f64>,
        /// One for each bound, and a last for what exceeds them all.
        counts: Vec<u64>,
    },
}

impl Value {
    fn subtract(&mut self, earlier: &Self) {
        match (self, earlier) {
            (Self::Integer(now), Self::Integer(then)) => *now = (*now - then).max(0),
            (Self::Float(now), Self::Float(then)) => *now = (*now - then).max(0.0),
            (
                Self::Histogram { sum, counts, .. },
                Self::Histogram {
                    sum: old_sum,
                    counts: old,
                    ..
                },
            ) => {
                *sum -= old_sum;
                (counts.iter_mut().zip(old))
                    .for_each(|(now, then)| *now = now.saturating_sub(*then));
            }
            _ => {}
        }
    }
}

impl From<u64> for Value {
    fn from(value: u64) -> Self {
        Self::Integer(value.try_into().unwrap_or(i64::MAX))
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Self {
        Self::Integer(value)
    }
}

impl From<f64> for Value {
    fn from(value: f64) -> Self {
        Self::Float(value)
    }
}

impl Reading {
    pub(super) fn new(scope: impl Into<Cow<'static, str>>, start: SystemTime) -> Self {
        Self {
            scope: scope.into(),
            start,
            metrics: Vec::new(),
        }
    }

    pub(super) fn gauge(&mut self, about: About, labels: &[KeyValue], value: impl Into<Value>) {
        self.add(about, MetricKind::Gauge, labels, value.into());
    }

    pub fn up_down_counter(&mut self, about: About, labels: &[KeyValue], value: u64) {
        self.add(about, MetricKind::UpDownCounter, labels, value.into());
    }

    pub fn counter(&mut self, about: About, labels: &[KeyValue], value: impl Into<Value>) {
        self.add(about, MetricKind::Counter, labels, value.into());
    }

    /// For requests and calls. There are many such series, so the finest buckets are joined.
    pub fn histogram(&mut self, about: About, labels: &[KeyValue], value: &Histogram) {
        self.histogram_from(Histogram::FIRST_FOR_REQUESTS, about, labels, value);
    }

    /// For waits inside the process.
    pub fn fine_histogram(&mut self, about: About, labels: &[KeyValue], value: &Histogram) {
        self.histogram_from(0, about, labels, value);
    }

    fn histogram_from(
        &mut self,
        first: usize,
        about: About,
        labels: &[KeyValue],
        value: &Histogram,
    ) {
        let mut counts = value.buckets[first..].to_vec();
        counts[0] = value.buckets[..=first].iter().sum();
        let bounds = Histogram::BOUNDS[first..].iter();
        let value = Value::Histogram {
            sum: value.sum.as_secs_f64(),
            bounds: bounds.map(|&nanos| nanos as f64 / 1e9).collect(),
            counts,
        };
        self.add(about, MetricKind::Histogram, labels, value);
    }

    /// Leaves of each counter and histogram what was added since `earlier`.
    pub fn subtract(&mut self, earlier: &Self) {
        for metric in self.metrics.iter_mut().filter(|one| one.kind.only_grows()) {
            let same = earlier.metrics.iter().filter(|old| old.name == metric.name);
            let old = same
                .flat_map(|old| &old.points)
                .map(|(labels, value)| (labels, value));
            let old = HashMap::<_, _>::from_iter(old);
            for (labels, value) in &mut metric.points {
                old.get(labels).inspect(|old| value.subtract(old));
            }
        }
    }

    fn add(&mut self, about: About, kind: MetricKind, labels: &[KeyValue], value: Value) {
        let (name, unit, description) = about;
        let point = (labels.to_vec(), value);
        match self.metrics.iter_mut().rfind(|metric| metric.name == name) {
            Some(metric) => metric.points.push(point),
            None => self.metrics.push(Metric {
                name: name.into(),
                unit: unit.into(),
                description: description.into(),
                kind,
                points: vec![point],
            }),
        }
    }
}
