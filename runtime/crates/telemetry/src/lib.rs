//! Logs, traces and metrics: how they leave the process.
//!
//! The log subscriber, the panic hook and the OpenTelemetry providers are global. They are
//! set up once, and all services in a process share them.
//!
//! This crate is a part of `bosun-runtime`, which is the package to depend on: only what that
//! package re-exports is stable. This crate may depend on `bosun-context` and the crates below
//! that.

#![cfg_attr(test, allow(clippy::disallowed_methods))]

mod log;
mod metrics;
#[cfg_attr(not(feature = "otlp"), path = "otlp/disabled.rs")]
mod otlp;
mod settings;
mod subscriber;

use std::io;
use std::sync::{Arc, OnceLock};

use bosun_config::{Environment, Settings};
use bosun_context::RequestContext;
use bosun_context::trace::{B3, Policy, Propagators, TracerProvider};
use bosun_engine::os::stack::StackSource;
use opentelemetry::global;
use opentelemetry::propagation::{TextMapCompositePropagator, TextMapPropagator};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::{BaggagePropagator, TraceContextPropagator};
use tracing_subscriber::EnvFilter;

pub use self::log::Access;
use self::log::Log;
use self::metrics::{Instruments, PerServiceProvider};
pub use self::metrics::{Metrics, Observed};
use self::otlp::Otlp;
use self::settings::OtelSettings;
pub use self::subscriber::Layers;
use self::subscriber::LogFilter;

/// A handle to the process's telemetry. Dropping it flushes the log.
pub struct Telemetry(&'static Process);

struct Process {
    log: Log,
    filter: LogFilter,
    instruments: Instruments,
    otlp: Option<Otlp>,
}

static PROCESS: OnceLock<Process> = OnceLock::new();

/// Call it on the main thread, before any runtime starts. A second call shares what the first made.
pub fn init(
    (name, version): (&str, &str),
    layers: &Layers,
    settings: &Settings,
    env: &Environment,
    stacks: Arc<dyn StackSource>,
) -> Telemetry {
    Telemetry(PROCESS.get_or_init(|| {
        let mut otel = OtelSettings::read(name, version, env);
        let warnings = std::mem::take(&mut otel.warnings);
        let stdout = |resource: &_, export| Log::stdout(settings.log_format, env, resource, export);
        let process = Process::start(otel, &settings.log_filter, layers, stdout);
        let process = process.expect("a new process can start a thread");
        process.log.hook_panics(stacks);
        for warning in warnings {
            tracing::warn!("{warning}");
        }
        process
    }))
}

/// Sends logs to the test harness's captured output, filtered by `RUST_LOG`. Exports nothing, and
/// leaves panics to the harness.
pub fn init_for_tests(layers: &Layers) {
    let shared = &PROCESS
        .get_or_init(|| Process::for_tests(layers))
        .instruments;
    global::set_meter_provider(PerServiceProvider { shared });
}

pub fn log_access(request: &RequestContext, access: &Access<'_>) {
    process().log.access(request, access);
}

fn process() -> &'static Process {
    PROCESS.get_or_init(|| Process::for_tests(&Layers::default()))
}

impl Process {
    fn for_tests(layers: &Layers) -> Self {
        let filter = std::env::var(EnvFilter::DEFAULT_ENV).unwrap_or_else(|_| "info".into());
        let otel = OtelSettings::read("test", "0", &Environment::from_iter([]));
        Self::start(otel, &filter, layers, |_, _| Ok(Log::captured())).expect("it starts no thread")
    }

    fn start(
        otel: OtelSettings,
        filter: &str,
        layers: &Layers,
        open_log: impl FnOnce(&Resource, Option<log::Export>) -> io::Result<Log>,
    ) -> io::Result<Self> {
        let (resource, propagators) = (otel.resource.clone(), otel.propagators);
        let instruments = Instruments::new(resource.clone(), otel.temporality());
        global::set_meter_provider(instruments.provider.clone());
        let otlp = Otlp::start(otel)?;
        let log = open_log(&resource, otlp.as_ref().and_then(Otlp::log_export))?;
        let recorder = otlp.as_ref().and_then(Otlp::recorder);
        if recorder.is_some() {
            global::set_tracer_provider(TracerProvider);
        }
        let filter = subscriber::install(&log, filter, layers, recorder.is_some());
        global::set_text_map_propagator(composite(propagators));
        Policy {
            propagators,
            recorder,
        }
        .install();
        Ok(Self {
            log,
            filter,
            instruments,
            otlp,
        })
    }
}

/// For users' own transports, such as message queues.
fn composite(chosen: Propagators) -> TextMapCompositePropagator {
    let mut all: [(bool, Box<dyn TextMapPropagator + Send + Sync>); 4] = [
        (chosen.b3, Box::new(B3::Single)),
        (chosen.b3_multi, Box::new(B3::Multiple)),
        (chosen.baggage, Box::new(BaggagePropagator::new())),
        (
            chosen.trace_context,
            Box::new(TraceContextPropagator::new()),
        ),
    ];
    if chosen.prefers_b3 {
        all.reverse();
    }
    let on = all
        .into_iter()
        .filter_map(|(is_on, one)| is_on.then_some(one));
    TextMapCompositePropagator::new(on.collect())
}

impl Telemetry {
    /// `filter` has been checked already.
    pub fn set_filter(&self, filter: &str) {
        self.0.filter.set(filter);
    }

    /// Sends what is left to the collector and to stdout. Neither can hold the exit for long.
    pub fn shutdown(self) {
        if let Some(otlp) = &self.0.otlp {
            otlp.flush();
        }
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        self.0.log.flush();
    }
}
