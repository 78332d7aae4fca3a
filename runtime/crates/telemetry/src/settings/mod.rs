//! Reads the standard `OTEL_*` variables. An exporter reads its own with the same [`VariableReader`].
//!
//! As the SDK specification asks, none of them stops the start: platforms inject them into every
//! pod. A value that cannot be used gets a warning, and the variable counts as unset.

mod reader;

use bosun_context::trace::Propagators;
use opentelemetry::KeyValue;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::TelemetryResourceDetector;

pub use self::reader::{Var, VariableReader, pair};

pub(super) struct OtelSettings {
    pub(super) resource: Resource,
    pub(super) propagators: Propagators,
}

impl OtelSettings {
    pub(super) fn read(name: &str, version: &str, reader: &mut VariableReader<'_>) -> Self {
        reader.warn_of_unsupported();
        Self {
            resource: reader.resource(name, version),
            propagators: reader.propagators().unwrap_or(Propagators::DEFAULT),
        }
    }
}

impl VariableReader<'_> {
    /// The specification's variables that have no effect, whatever their value.
    fn warn_of_unsupported(&mut self) {
        let mut ignore = |name, instead| self.warn_if_set(name, instead);
        ignore("OTEL_CONFIG_FILE", "use the other OTEL_* variables");
        ignore(
            "OTEL_EXPERIMENTAL_CONFIG_FILE",
            "use the other OTEL_* variables",
        );
        ignore("OTEL_ENTITIES", "use OTEL_RESOURCE_ATTRIBUTES");
        ignore("OTEL_LOG_LEVEL", "use BOSUN_LOG_FILTER");
        ignore("OTEL_EXPORTER_PROMETHEUS_HOST", "use BOSUN_ADMIN_LISTEN");
        ignore("OTEL_EXPORTER_PROMETHEUS_PORT", "use BOSUN_ADMIN_LISTEN");
        ignore(
            "OTEL_EXPORTER_ZIPKIN_ENDPOINT",
            "use OTEL_EXPORTER_OTLP_ENDPOINT",
        );
        ignore(
            "OTEL_EXPORTER_JAEGER_ENDPOINT",
            "use OTEL_EXPORTER_OTLP_ENDPOINT",
        );
    }

    /// For a service that was built with no exporter.
    pub(super) fn warn_of_endpoints(&mut self) {
        for signal in ["", "TRACES_", "METRICS_", "LOGS_"] {
            let name = format!("OTEL_EXPORTER_OTLP_{signal}ENDPOINT");
            self.warn_if_set(&name, "turn on the `otlp` feature of bosun-runtime");
        }
    }

    fn warn_if_set(&mut self, name: &str, instead: &str) {
        if self.get(name).is_some() {
            self.warn(format!("{name}: not supported, and ignored; {instead}"));
        }
    }

    fn resource(&mut self, name: &str, version: &str) -> Resource {
        let mut attributes = vec![
            KeyValue::new("service.name", name.to_owned()),
            KeyValue::new("service.version", version.to_owned()),
            // Without it, the counters of two replicas would be taken for one.
            KeyValue::new("service.instance.id", format!("{:016x}", fastrand::u64(..))),
        ];
        // The chart has a variable of its own, so that it displaces nobody's.
        for variable in ["POD_RESOURCE_ATTRIBUTES", "OTEL_RESOURCE_ATTRIBUTES"] {
            let Some(var) = self.get(variable) else {
                continue;
            };
            let remedy = "use key=value,key=value, with %2C for a comma in a value";
            let pairs = var.pairs().or_else(|| self.ignore(&var, remedy));
            attributes.extend(
                pairs
                    .into_iter()
                    .flatten()
                    .map(|(k, v)| KeyValue::new(k, v)),
            );
        }
        if let Some(var) = self.get("OTEL_SERVICE_NAME") {
            attributes.push(KeyValue::new("service.name", var.value.to_owned()));
        }
        Resource::builder_empty()
            .with_detector(Box::new(TelemetryResourceDetector))
            .with_attributes(attributes)
            .build()
    }

    fn propagators(&mut self) -> Option<Propagators> {
        let var = self.get("OTEL_PROPAGATORS")?;
        let names = ["tracecontext", "baggage", "b3", "b3multi", "none"];
        let mut chosen = Propagators::default();
        for name in self.list(&var, &names)? {
            match name {
                "tracecontext" => (chosen.trace_context, chosen.prefers_b3) = (true, false),
                "b3" => (chosen.b3, chosen.prefers_b3) = (true, true),
                "b3multi" => (chosen.b3_multi, chosen.prefers_b3) = (true, true),
                "baggage" => chosen.baggage = true,
                _ => {}
            }
        }
        Some(chosen)
    }
}

#[cfg(test)]
mod tests;
