//! Logs, traces and metrics: how they leave the process.
//!
//! The log subscriber, the panic hook and the OpenTelemetry providers are global. They are
//! set up once, and all services in a process share them.
//!
//! Optional crates plug in through two traits: an [`Exporter`] sends telemetry to a collector, and
//! a [`MetricSource`] adds metrics.
//!
//! This crate is a part of `bosun-runtime`, which is the package to depend on: only what that
//! package re-exports is stable. This crate may depend on `bosun-context` and the crates below
//! that.

#![cfg_attr(test, allow(clippy::disallowed_methods))]

mod exporter;
mod log;
mod metrics;
pub mod settings;
mod subscriber;

use std::sync::{Arc, OnceLock};

use bosun_config::{Environment, Settings};
use bosun_context::RequestContext;
use bosun_context::trace::{B3, BaggagePropagator, Policy, Propagators, TracerProvider};
use bosun_engine::os::stack::StackSource;
use opentelemetry::global;
use opentelemetry::propagation::{TextMapCompositePropagator, TextMapPropagator};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing_subscriber::EnvFilter;

pub use self::exporter::{Exporter, StartExporter};
use self::log::Log;
pub use self::log::{Access, LogSink, with_causes};
pub use self::metrics::{
    About, Instruments, Metric, MetricKind, MetricSource, Metrics, Observed, Point, Reading, Value,
};
use self::settings::{OtelSettings, VariableReader};
pub use self::subscriber::Layers;
use self::subscriber::LogFilter;

/// A handle to the process's telemetry. Dropping it flushes the log.
pub struct Telemetry(&'static Process);

struct Process {
    log: Log,
    filter: LogFilter,
    instruments: Instruments,
    exporter: Option<Box<dyn Exporter>>,
    /// Set by a test harness. See [`init_for_tests`].
    service_instruments: OnceLock<fn() -> Arc<Instruments>>,
}

static PROCESS: OnceLock<Process> = OnceLock::new();

const NO_THREAD: &str = "a new process can start a thread";

/// Call it on the main thread, before any runtime starts. A second call shares what the first made.
pub fn init(
    (name, version): (&str, &str),
    layers: &Layers,
    settings: &Settings,
    env: &Environment,
    stacks: Arc<dyn StackSource>,
    start_exporter: Option<StartExporter>,
) -> Telemetry {
    Telemetry(PROCESS.get_or_init(|| {
        let warnings = Vec::new();
        let mut reader = VariableReader { env, warnings };
        let otel = OtelSettings::read(name, version, &mut reader);
        let exporter = match start_exporter {
            Some(start) => start(&mut reader, &otel.resource).expect(NO_THREAD),
            None => {
                reader.warn_of_endpoints();
                None
            }
        };
        let sink = exporter.as_ref().and_then(|exporter| exporter.log_sink());
        let log = Log::stdout(settings.log_format, env, &otel.resource, sink).expect(NO_THREAD);
        log.hook_panics(stacks);
        let process = Process::start(otel, exporter, log, &settings.log_filter, layers);
        for warning in reader.warnings {
            tracing::warn!("{warning}");
        }
        process
    }))
}

/// Sends logs to the test harness's captured output, filtered by `RUST_LOG`. Exports nothing, and
/// leaves panics to the harness.
///
/// Each service that starts later calls `service_instruments` on its main thread. The service's
/// `/metrics` shows those instruments, and the shared ones that this function returns.
pub fn init_for_tests(
    layers: &Layers,
    service_instruments: fn() -> Arc<Instruments>,
) -> &'static Instruments {
    let process = PROCESS.get_or_init(|| Process::for_tests(layers));
    let _ = process.service_instruments.set(service_instruments);
    &process.instruments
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
        let (env, warnings) = (&Environment::from_iter([]), Vec::new());
        let otel = OtelSettings::read("test", "0", &mut VariableReader { env, warnings });
        Self::start(otel, None, Log::captured(), &filter, layers)
    }

    fn start(
        otel: OtelSettings,
        exporter: Option<Box<dyn Exporter>>,
        log: Log,
        filter: &str,
        layers: &Layers,
    ) -> Self {
        let propagators = otel.propagators;
        let temporality = exporter.as_ref().map(|exporter| exporter.temporality());
        let instruments = Instruments::new(otel.resource, temporality.unwrap_or_default());
        global::set_meter_provider(instruments.provider.clone());
        let recorder = exporter.as_ref().and_then(|exporter| exporter.span_sink());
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
        Self {
            log,
            filter,
            instruments,
            exporter,
            service_instruments: OnceLock::new(),
        }
    }
}

/// For users' own transports, such as message queues.
fn composite(chosen: Propagators) -> TextMapCompositePropagator {
    let mut all: [(bool, Box<dyn TextMapPropagator + Send + Sync>); 4] = [
        (chosen.b3, Box::new(B3::Single)),
        (chosen.b3_multi, Box::new(B3::Multiple)),
        (chosen.baggage, Box::new(BaggagePropagator)),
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
        if let Some(exporter) = &self.0.exporter {
            exporter.flush();
        }
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        self.0.log.flush();
    }
}
