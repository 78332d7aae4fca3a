//! The metrics of the process as a whole.

use std::time::UNIX_EPOCH;

use bosun_engine::os;
use opentelemetry::KeyValue;

use super::reading::{About, Reading};
use crate::Process;

const CPU: About = ("process.cpu.time", "s", "CPU time used.");
const MEMORY: About = ("process.memory.usage", "By", "Resident memory.");
const THREADS: About = ("process.thread.count", "{thread}", "Threads.");
const FILES: About = (
    "process.unix.file_descriptor.count",
    "{file_descriptor}",
    "Open descriptors.",
);
const MAX_FILES: About = ("process.max_fds", "", "The limit on open descriptors.");
const START: About = ("process.start_time", "s", "When the service started.");
const LOG_DROPS: About = ("bosun.log.dropped", "", "Lines that stdout did not take.");

pub(super) fn read(telemetry: &Process, out: &mut Reading) {
    for (mode, time) in ["user", "system"].into_iter().zip(os::machine::cpu_used()) {
        out.counter(CPU, &[KeyValue::new("cpu.mode", mode)], time.as_secs_f64());
    }
    let start = out.start.duration_since(UNIX_EPOCH).unwrap_or_default();
    out.gauge(START, &[], start.as_secs_f64());

    for (about, value) in [
        (MEMORY, os::process::resident_memory()),
        (THREADS, os::process::thread_count()),
        (FILES, os::process::descriptor_count()),
    ] {
        if let Some(value) = value {
            out.up_down_counter(about, &[], value);
        }
    }
    if let Some(limit) = os::files::limit() {
        out.gauge(MAX_FILES, &[], limit);
    }

    out.counter(LOG_DROPS, &[], telemetry.log.dropped());
    if let Some(exporter) = &telemetry.exporter {
        exporter.read(out);
    }
}
