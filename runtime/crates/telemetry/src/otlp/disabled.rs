//! The exporter in a build without the `otlp` feature. There never is one.

use std::io;

use bosun_context::trace::Recorder;

use super::log;
use super::metrics::{Metrics, Reading};
use super::settings::OtelSettings;

pub(super) enum Otlp {}

impl Otlp {
    pub(super) fn start(_: OtelSettings) -> io::Result<Option<Self>> {
        Ok(None)
    }

    pub(super) fn recorder(&self) -> Option<Recorder> {
        match *self {}
    }

    pub(super) fn log_export(&self) -> Option<log::Export> {
        match *self {}
    }

    pub(super) fn export_metrics(&self, _: Metrics) {
        match *self {}
    }

    pub(super) fn read_losses(&self, _: &mut Reading) {
        match *self {}
    }

    pub(super) fn flush(&self) {
        match *self {}
    }
}
