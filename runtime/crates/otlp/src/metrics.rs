//! Sends Bosun's own metrics and the users' instruments at each interval.

use std::sync::Arc;
use std::time::SystemTime;

use bosun_context::export::scoped;
use bosun_engine::os::clock::{self, nanos};
use bosun_telemetry::{Metric, MetricKind, Metrics, Reading, Value};
use opentelemetry::InstrumentationScope;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::{
    self as proto, AggregationTemporality, HistogramDataPoint, NumberDataPoint,
};
use opentelemetry_sdk::metrics::Temporality;
use prost::Message;
use tokio::time::{Instant, MissedTickBehavior};
use tokio_util::sync::CancellationToken;

use super::collector::Collector;
use super::message;
use crate::settings::MetricSettings;

/// A larger metric is sent in parts, which can go in different messages.
const POINTS_PER_RECORD: usize = 200;

/// Each with its count of data points.
#[derive(Default)]
struct Records(Vec<(Vec<u8>, u32)>);

pub(super) async fn run(
    source: Metrics,
    settings: MetricSettings,
    collector: Arc<Collector>,
    exiting: CancellationToken,
) {
    let mut ticks = tokio::time::interval_at(Instant::now() + settings.interval, settings.interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let is_delta = settings.temporality != Temporality::Cumulative;
    let mut previous: Option<(Reading, SystemTime)> = None;
    loop {
        let is_last = exiting.run_until_cancelled(ticks.tick()).await.is_none();
        // The callbacks of users' instruments may block or panic.
        let shared = source.clone();
        let users = tokio::task::spawn_blocking(move || read_instruments(&shared));
        let mut records = users.await.unwrap_or_default();

        let (mut own, now) = (source.read_own(), clock::system_time());
        let earlier = is_delta
            .then(|| previous.replace((own.clone(), now)))
            .flatten();
        let since = earlier.as_ref().map_or(own.start, |(_, time)| *time);
        earlier.inspect(|(earlier, _)| own.subtract(earlier));
        let scope =
            InstrumentationScope::builder(own.scope).with_version(env!("CARGO_PKG_VERSION"));
        let scope = scope.build();
        for one in own.metrics {
            let is_delta = is_delta && one.kind.only_grows();
            let start = if is_delta { since } else { own.start };
            records.add(&scope, metric(one, [start, now], is_delta));
        }

        let mut records = records.iter().peekable();
        while records.peek().is_some() {
            let message = message::next(&collector.resource, &mut records, u32::MAX);
            // Metrics have no queue: the next reading is due.
            collector.export(message, || false).await;
        }
        if is_last {
            return;
        }
    }
}

fn read_instruments(source: &Metrics) -> Records {
    let mut records = Records::default();
    for library in source.collect_for_export().scope_metrics() {
        for metric in library.metrics() {
            records.add(library.scope(), metric.into());
        }
    }
    records
}

impl Records {
    fn iter(&self) -> impl Iterator<Item = (&[u8], u32)> + Send {
        self.0.iter().map(|(bytes, points)| (&bytes[..], *points))
    }

    fn add(&mut self, scope: &InstrumentationScope, mut metric: proto::Metric) {
        // Each kind of data has its own type of point.
        macro_rules! parts {
            ($($kind:ident)*) => {
                match metric.data.take() {
                    $(Some(Data::$kind(mut data)) => {
                        let points = std::mem::take(&mut data.data_points);
                        Vec::from_iter(points.chunks(POINTS_PER_RECORD).map(|part| {
                            data.data_points = part.to_vec();
                            (Data::$kind(data.clone()), part.len())
                        }))
                    })*
                    None => Vec::new(),
                }
            };
        }
        for (data, points) in parts!(Gauge Sum Histogram ExponentialHistogram Summary) {
            metric.data = Some(data);
            let mut record = Vec::new();
            scoped::start(&mut record, scope);
            metric.encode(&mut record).expect("a Vec takes every write");
            self.0.push((record, points as u32));
        }
    }
}

fn metric(metric: Metric, period: [SystemTime; 2], is_delta: bool) -> proto::Metric {
    let unix = |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, nanos);
    let [start_time_unix_nano, time_unix_nano] = period.map(unix);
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
    let aggregation_temporality = match is_delta {
        true => AggregationTemporality::Delta.into(),
        false => AggregationTemporality::Cumulative.into(),
    };
    proto::Metric {
        name: metric.name.into(),
        unit: metric.unit.into(),
        description: metric.description.into(),
        data: Some(match metric.kind {
            MetricKind::Gauge => Data::Gauge(proto::Gauge {
                data_points: numbers,
            }),
            MetricKind::Counter | MetricKind::UpDownCounter => Data::Sum(proto::Sum {
                data_points: numbers,
                aggregation_temporality,
                is_monotonic: metric.kind.only_grows(),
            }),
            MetricKind::Histogram => Data::Histogram(proto::Histogram {
                data_points: histograms,
                aggregation_temporality,
            }),
        }),
        ..Default::default()
    }
}
