//! The variables that say what is exported.

pub(crate) mod destination;
mod endpoint;

use std::time::Duration;

use bosun_context::export::AttributeLimits;
use bosun_context::trace::{Sampler, SpanLimits};
use bosun_telemetry::settings::VariableReader;
use opentelemetry_sdk::metrics::Temporality;

use self::destination::{Destination, Signal};
use self::endpoint::destination;

pub(crate) struct ExportSettings {
    pub(crate) destinations: Vec<Destination>,
    pub(crate) sampler: Sampler,
    pub(crate) span_limits: SpanLimits,
    pub(crate) log_limits: AttributeLimits,
    pub(crate) metrics: MetricSettings,
}

#[derive(Clone, Copy)]
pub(crate) struct MetricSettings {
    pub(crate) interval: Duration,
    pub(crate) temporality: Temporality,
}

pub(super) fn read(reader: &mut VariableReader<'_>) -> ExportSettings {
    let mut destinations = Vec::new();
    if reader.first(&["OTEL_SDK_DISABLED"], VariableReader::flag) != Some(true) {
        destinations.extend(
            Signal::ALL
                .into_iter()
                .filter_map(|s| destination(reader, s)),
        );
    }
    let mut metrics = metric_settings(reader);
    if destinations.iter().all(|to| to.signal != Signal::Metrics) {
        metrics.temporality = Temporality::Cumulative;
    }
    ExportSettings {
        destinations,
        sampler: sampler(reader),
        span_limits: span_limits(reader),
        log_limits: attribute_limits(reader, "LOGRECORD", "LOGRECORD"),
        metrics,
    }
}

fn choice<T: Copy>(reader: &mut VariableReader<'_>, name: &str, choices: &[(&str, T)]) -> T {
    let chosen = reader.first(&[name], |reader, var| reader.keyword(var, choices));
    chosen.unwrap_or(choices[0].1)
}

fn metric_settings(reader: &mut VariableReader<'_>) -> MetricSettings {
    choice(
        reader,
        "OTEL_METRICS_EXEMPLAR_FILTER",
        &[("always_off", ())],
    );
    let aggregation = "OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION";
    choice(reader, aggregation, &[("explicit_bucket_histogram", ())]);
    let temporalities = [
        ("cumulative", Temporality::Cumulative),
        ("delta", Temporality::Delta),
        ("lowmemory", Temporality::LowMemory),
    ];
    let preference = "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE";
    let interval = reader.first(&["OTEL_METRIC_EXPORT_INTERVAL"], |r, var| r.millis(var, 1));
    MetricSettings {
        interval: interval.unwrap_or(Duration::from_secs(60)),
        temporality: choice(reader, preference, &temporalities),
    }
}

fn sampler(reader: &mut VariableReader<'_>) -> Sampler {
    let choices = [
        ("parentbased_always_on", (true, Some(1.0))),
        ("parentbased_always_off", (true, Some(0.0))),
        ("parentbased_traceidratio", (true, None)),
        ("always_on", (false, Some(1.0))),
        ("always_off", (false, Some(0.0))),
        ("traceidratio", (false, None)),
    ];
    let (parent_based, ratio) = choice(reader, "OTEL_TRACES_SAMPLER", &choices);
    let argument = reader.get("OTEL_TRACES_SAMPLER_ARG");
    if let Some(var) = argument.as_ref().filter(|_| ratio.is_some()) {
        reader.ignore::<()>(var, "set OTEL_TRACES_SAMPLER=parentbased_traceidratio");
    }
    let ratio = ratio.or_else(|| {
        let var = argument?;
        let ratio = var.value.parse().ok().filter(|r| (0.0..=1.0).contains(r));
        ratio.or_else(|| reader.ignore(&var, "use a ratio from 0 to 1, such as 0.05"))
    });
    Sampler {
        parent_based,
        ratio: ratio.unwrap_or(1.0),
    }
}

fn first_limit(reader: &mut VariableReader<'_>, names: &[impl AsRef<str>]) -> Option<u32> {
    reader.first(names, |reader, var| reader.number(var, 0, ""))
}

fn span_limits(reader: &mut VariableReader<'_>) -> SpanLimits {
    let default = AttributeLimits::DEFAULT.count;
    SpanLimits {
        attributes: attribute_limits(reader, "SPAN", "SPAN"),
        events: first_limit(reader, &["OTEL_SPAN_EVENT_COUNT_LIMIT"]).unwrap_or(default),
        event_attributes: attribute_limits(reader, "EVENT", "SPAN"),
        links: first_limit(reader, &["OTEL_SPAN_LINK_COUNT_LIMIT"]).unwrap_or(default),
        link_attributes: attribute_limits(reader, "LINK", "SPAN"),
    }
}

/// Events and links have counts of their own, and the span's length.
fn attribute_limits(
    reader: &mut VariableReader<'_>,
    counted: &str,
    measured: &str,
) -> AttributeLimits {
    let mut limit = |owner: &str, limit: &str| {
        first_limit(
            reader,
            &[
                format!("OTEL_{owner}_ATTRIBUTE_{limit}"),
                format!("OTEL_ATTRIBUTE_{limit}"),
            ],
        )
    };
    let (count, length) = (
        limit(counted, "COUNT_LIMIT"),
        limit(measured, "VALUE_LENGTH_LIMIT"),
    );
    AttributeLimits {
        count: count.unwrap_or(AttributeLimits::DEFAULT.count),
        length: length.map_or(AttributeLimits::DEFAULT.length, |length| length as usize),
    }
}

#[cfg(test)]
mod tests;
