//! The variables that say what is exported.

use std::time::Duration;

use bosun_context::export::AttributeLimits;
use bosun_context::trace::{Sampler, SpanLimits};
use opentelemetry_sdk::metrics::Temporality;

use super::destination::{Destination, Signal};
use super::reader::VariableReader;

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

impl VariableReader<'_> {
    pub(super) fn export(&mut self) -> ExportSettings {
        let mut destinations = Vec::new();
        if self.first(&["OTEL_SDK_DISABLED"], Self::flag) != Some(true) {
            destinations.extend(Signal::ALL.into_iter().filter_map(|s| self.destination(s)));
        }
        let mut metrics = self.metrics();
        if destinations.iter().all(|to| to.signal != Signal::Metrics) {
            metrics.temporality = Temporality::Cumulative;
        }
        ExportSettings {
            destinations,
            sampler: self.sampler(),
            span_limits: self.span_limits(),
            log_limits: self.attribute_limits("LOGRECORD", "LOGRECORD"),
            metrics,
        }
    }

    fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> T {
        let chosen = self.first(&[name], |reader, var| reader.keyword(var, choices));
        chosen.unwrap_or(choices[0].1)
    }

    fn metrics(&mut self) -> MetricSettings {
        self.choice("OTEL_METRICS_EXEMPLAR_FILTER", &[("always_off", ())]);
        let aggregation = "OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION";
        self.choice(aggregation, &[("explicit_bucket_histogram", ())]);
        let temporalities = [
            ("cumulative", Temporality::Cumulative),
            ("delta", Temporality::Delta),
            ("lowmemory", Temporality::LowMemory),
        ];
        let preference = "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE";
        let interval = self.first(&["OTEL_METRIC_EXPORT_INTERVAL"], |r, var| r.millis(var, 1));
        MetricSettings {
            interval: interval.unwrap_or(Duration::from_secs(60)),
            temporality: self.choice(preference, &temporalities),
        }
    }

    fn sampler(&mut self) -> Sampler {
        let choices = [
            ("parentbased_always_on", (true, Some(1.0))),
            ("parentbased_always_off", (true, Some(0.0))),
            ("parentbased_traceidratio", (true, None)),
            ("always_on", (false, Some(1.0))),
            ("always_off", (false, Some(0.0))),
            ("traceidratio", (false, None)),
        ];
        let (parent_based, ratio) = self.choice("OTEL_TRACES_SAMPLER", &choices);
        let argument = self.get("OTEL_TRACES_SAMPLER_ARG");
        if let Some(var) = argument.as_ref().filter(|_| ratio.is_some()) {
            self.ignore::<()>(var, "set OTEL_TRACES_SAMPLER=parentbased_traceidratio");
        }
        let ratio = ratio.or_else(|| {
            let var = argument?;
            let ratio = var.value.parse().ok().filter(|r| (0.0..=1.0).contains(r));
            ratio.or_else(|| self.ignore(&var, "use a ratio from 0 to 1, such as 0.05"))
        });
        Sampler {
            parent_based,
            ratio: ratio.unwrap_or(1.0),
        }
    }

    fn limit(&mut self, names: &[impl AsRef<str>]) -> Option<u32> {
        self.first(names, |reader, var| reader.number(var, 0, ""))
    }

    fn span_limits(&mut self) -> SpanLimits {
        let default = AttributeLimits::DEFAULT.count;
        SpanLimits {
            attributes: self.attribute_limits("SPAN", "SPAN"),
            events: self
                .limit(&["OTEL_SPAN_EVENT_COUNT_LIMIT"])
                .unwrap_or(default),
            event_attributes: self.attribute_limits("EVENT", "SPAN"),
            links: self
                .limit(&["OTEL_SPAN_LINK_COUNT_LIMIT"])
                .unwrap_or(default),
            link_attributes: self.attribute_limits("LINK", "SPAN"),
        }
    }

    /// Events and links have counts of their own, and the span's length.
    fn attribute_limits(&mut self, counted: &str, measured: &str) -> AttributeLimits {
        let mut limit = |owner: &str, limit: &str| {
            self.limit(&[
                format!("OTEL_{owner}_ATTRIBUTE_{limit}"),
                format!("OTEL_ATTRIBUTE_{limit}"),
            ])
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
}
