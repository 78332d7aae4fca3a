//! Writes metrics in Prometheus' text format, named as OpenTelemetry's specification says:
//! `http.server.request.duration`, in `s`, is `http_server_request_duration_seconds`.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use opentelemetry::KeyValue;

use super::reading::{Metric, MetricKind, Point, Reading, Value};

const CPU_TIME: &str = "process.cpu.time";

/// Prometheus has names of its own for these, which existing dashboards use.
const CUSTOMARY: [(&str, &str); 4] = [
    (CPU_TIME, "process_cpu"),
    ("process.memory.usage", "process_resident_memory"),
    ("process.thread.count", "process_threads"),
    ("process.unix.file_descriptor.count", "process_open_fds"),
];

type Labels = BTreeMap<String, String>;

pub(super) fn encode(resource: &[KeyValue], readings: &[Reading]) -> String {
    let mut target = Family::new("target_info", "gauge", "What is being scraped.");
    target.sample("", &labels(resource, None), 1);
    let mut families = BTreeMap::from([(target.name.clone(), target)]);

    for reading in readings {
        for metric in &reading.metrics {
            let kind = match metric.kind {
                MetricKind::Gauge | MetricKind::UpDownCounter => "gauge",
                MetricKind::Counter => "counter",
                MetricKind::Histogram => "histogram",
            };
            let name = name(metric, kind);
            // Two libraries may use one name. A repeated series would fail the whole scrape.
            let origin = families.contains_key(&name).then_some(&*reading.scope);
            let help = Some(&metric.description).filter(|text| !text.is_empty());
            let new = |name: &String| Family::new(name, kind, help.unwrap_or(&metric.name));
            let family = families.entry(name).or_insert_with_key(new);
            if metric.name == CPU_TIME && origin.is_none() {
                family.sample("", "", total_seconds(&metric.points));
            } else if family.kind == kind {
                metric.points.iter().for_each(|p| family.point(p, origin));
            }
        }
    }
    families.into_values().map(|family| family.text).collect()
}

/// Prometheus' own series of CPU time has no label for the mode.
fn total_seconds(points: &[Point]) -> f64 {
    let seconds = points.iter().map(|(_, value)| match value {
        Value::Float(seconds) => *seconds,
        _ => 0.0,
    });
    seconds.sum()
}

struct Family {
    name: String,
    kind: &'static str,
    text: String,
}

impl Family {
    fn new(name: &str, kind: &'static str, help: &str) -> Self {
        let help = help.replace('\\', r"\\").replace('\n', r"\n");
        Self {
            name: name.to_owned(),
            kind,
            text: format!("# HELP {name} {help}\n# TYPE {name} {kind}\n"),
        }
    }

    fn point(&mut self, (attributes, value): &Point, origin: Option<&str>) {
        let labels = labels(attributes, origin);
        let (sum, bounds, counts) = match value {
            Value::Integer(value) => return self.sample("", &labels, value),
            Value::Float(value) => return self.sample("", &labels, value),
            Value::Histogram {
                sum,
                bounds,
                counts,
            } => (sum, bounds, counts),
        };
        let comma = if labels.is_empty() { "" } else { "," };
        let bounds = bounds.iter().map(f64::to_string).chain(["+Inf".into()]);
        let mut so_far = 0;
        for (bound, count) in bounds.zip(counts) {
            so_far += count;
            self.sample("_bucket", &format!("{labels}{comma}le=\"{bound}\""), so_far);
        }
        self.sample("_sum", &labels, sum);
        self.sample("_count", &labels, so_far);
    }

    fn sample(&mut self, suffix: &str, labels: &str, value: impl Display) {
        let name = &self.name;
        let _ = match labels {
            "" => writeln!(self.text, "{name}{suffix} {value}"),
            _ => writeln!(self.text, "{name}{suffix}{{{labels}}} {value}"),
        };
    }
}

fn name(metric: &Metric, kind: &str) -> String {
    let customary = CUSTOMARY.iter().find(|(name, _)| *name == metric.name);
    let mut name = identifier(customary.map_or(&*metric.name, |(_, name)| name));
    if kind == "counter" {
        name.truncate(name.trim_end_matches("_total").len());
    }
    let unit = match &*metric.unit {
        "1" if kind == "gauge" => "ratio".into(),
        unit => unit_name(unit),
    };
    if !unit.is_empty() && !name.ends_with(&format!("_{unit}")) {
        name = format!("{name}_{unit}");
    }
    if kind == "counter" {
        name += "_total";
    }
    name
}

fn unit_name(unit: &str) -> String {
    if let Some((amount, time)) = unit.split_once('/') {
        let per = format!("{}_per_{}", unit_name(amount), unit_name(time));
        return per.trim_matches('_').trim_end_matches('s').into();
    }
    match unit {
        "" | "1" => "",
        _ if unit.starts_with('{') => "", // An annotation, such as `{order}`.
        "ns" => "nanoseconds",
        "us" => "microseconds",
        "ms" => "milliseconds",
        "s" => "seconds",
        "min" => "minutes",
        "h" => "hours",
        "d" => "days",
        "By" => "bytes",
        "KiBy" => "kibibytes",
        "MiBy" => "mebibytes",
        "%" => "percent",
        "Cel" => "celsius",
        "Hz" => "hertz",
        other => return identifier(other),
    }
    .into()
}

fn identifier(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric());
    let name = Vec::from_iter(words.filter(|word| !word.is_empty())).join("_");
    match name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        true => name,
        false => format!("key_{name}"),
    }
}

/// `a="1",b="2"`. Values whose keys come to the same name are joined with `;`.
fn labels(attributes: &[KeyValue], origin: Option<&str>) -> String {
    let mut labels = Labels::new();
    for attribute in attributes {
        let value = attribute.value.to_string();
        let name = match identifier(attribute.key.as_str()) {
            name if name == "le" => "key_le".into(),
            name => name,
        };
        let entry = labels.entry(name);
        let entry = entry.and_modify(|known| *known = format!("{known};{value}"));
        entry.or_insert(value);
    }
    labels.extend(origin.map(|scope| ("otel_scope_name".into(), scope.into())));
    let pairs = labels.into_iter().map(|(name, value)| {
        let value = value.replace('\\', r"\\").replace('\n', r"\n");
        format!("{name}=\"{}\"", value.replace('"', "\\\""))
    });
    Vec::from_iter(pairs).join(",")
}

#[cfg(test)]
mod tests;
