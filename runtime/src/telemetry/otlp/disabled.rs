//! The exporter in a build without the `otlp` feature. There never is one.

use std::io;

use opentelemetry_sdk::trace::SdkTracerProvider;

use super::log;
use super::metrics::Metrics;
use super::settings::OtelSettings;

pub(super) enum Otlp {}

impl Otlp {
    pub(super) fn start(_: OtelSettings) -> io::Result<Option<Self>> {
        Ok(None)
    }

    pub(super) fn tracer(&self) -> Option<&SdkTracerProvider> {
        match *self {}
    }

    pub(super) fn log_export(&self) -> Option<log::Export> {
        match *self {}
    }

    pub(super) fn export_metrics(&self, _: Metrics) {
        match *self {}
    }

    pub(super) fn failures(&self) -> Vec<(&'static str, u64)> {
        match *self {}
    }

    pub(super) fn flush(&self) {
        match *self {}
    }
}
