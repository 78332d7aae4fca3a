//! Gives each service in a test process its own values for users' instruments.
//!
//! `opentelemetry::global` has one provider, and an instrument may be a `static`. So a measurement
//! goes to the service whose thread takes it, or else to the one whose thread made the instrument.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, OnceLock, Weak};

use bosun_engine::os::thread::ThreadGroup;
use bosun_telemetry::{Instruments, Layers};
use opentelemetry::metrics::{
    AsyncInstrumentBuilder, Counter, Gauge, Histogram, HistogramBuilder, InstrumentBuilder,
    InstrumentProvider, Meter, MeterProvider, ObservableCounter, ObservableGauge,
    ObservableUpDownCounter, SyncInstrument, UpDownCounter,
};
use opentelemetry::{InstrumentationScope, KeyValue, global};
use parking_lot::Mutex;

static SERVICES: LazyLock<Mutex<HashMap<ThreadGroup, Weak<Instruments>>>> =
    LazyLock::new(Mutex::default);

/// Takes the measurements that belong to no service. Every service shows them.
static SHARED: OnceLock<&Instruments> = OnceLock::new();

/// Sets up logs and metrics for a test process. Call it before each service starts.
pub fn init_telemetry(layers: &Layers) {
    SHARED.get_or_init(|| bosun_telemetry::init_for_tests(layers, register));
    global::set_meter_provider(PerServiceProvider);
}

fn shared() -> &'static Instruments {
    SHARED.wait()
}

/// Makes the instruments of the calling thread's service.
fn register() -> Arc<Instruments> {
    let own = Arc::new(shared().sibling());
    let mut services = SERVICES.lock();
    services.retain(|_, instruments| instruments.strong_count() > 0);
    services.insert(ThreadGroup::current(), Arc::downgrade(&own));
    own
}

struct PerServiceProvider;

impl MeterProvider for PerServiceProvider {
    fn meter_with_scope(&self, scope: InstrumentationScope) -> Meter {
        Meter::new(Arc::new(PerServiceMeter { scope }))
    }
}

#[derive(Clone)]
struct PerServiceMeter {
    scope: InstrumentationScope,
}

impl PerServiceMeter {
    fn of(&self, group: ThreadGroup) -> Meter {
        let own = SERVICES.lock().get(&group).and_then(Weak::upgrade);
        own.as_deref().unwrap_or(shared()).meter(self.scope.clone())
    }

    fn instrument<I, T>(
        &self,
        build: impl Fn(&Meter) -> I + Send + Sync + 'static,
        record: fn(&I, T, &[KeyValue]),
    ) -> Arc<PerServiceInstrument<I, T>> {
        let meter = self.clone();
        Arc::new(PerServiceInstrument {
            creator: ThreadGroup::current(),
            built: Mutex::default(),
            build: Box::new(move |group| build(&meter.of(group))),
            record,
        })
    }
}

struct PerServiceInstrument<I, T> {
    creator: ThreadGroup,
    built: Mutex<HashMap<ThreadGroup, I>>,
    build: Box<dyn Fn(ThreadGroup) -> I + Send + Sync>,
    record: fn(&I, T, &[KeyValue]),
}

impl<I: Send, T> SyncInstrument<T> for PerServiceInstrument<I, T> {
    fn measure(&self, value: T, attributes: &[KeyValue]) {
        let group = match ThreadGroup::current() {
            none if none == ThreadGroup::default() => self.creator,
            group => group,
        };
        let mut built = self.built.lock();
        let instrument = built.entry(group).or_insert_with(|| (self.build)(group));
        (self.record)(instrument, value, attributes);
    }
}

macro_rules! synchronous {
    ($($method:ident: $builder:ident, $kind:ident<$number:ty>, $record:ident $(, $bounds:ident)?;)*) => {$(
        fn $method(&self, builder: $builder<'_, $kind<$number>>) -> $kind<$number> {
            let $builder { name, description, unit, $($bounds,)? .. } = builder;
            let build = move |meter: &Meter| {
                let mut builder = meter.$method(name.clone());
                (builder.description, builder.unit) = (description.clone(), unit.clone());
                $(builder.$bounds = $bounds.clone();)?
                builder.build()
            };
            $kind::new(self.instrument(build, $kind::$record))
        }
    )*};
}

macro_rules! observable {
    ($($method:ident: $kind:ident<$number:ty>;)*) => {$(
        fn $method(
            &self,
            given: AsyncInstrumentBuilder<'_, $kind<$number>, $number>,
        ) -> $kind<$number> {
            let meter = self.of(ThreadGroup::current());
            let mut builder = meter.$method(given.name);
            (builder.description, builder.unit) = (given.description, given.unit);
            builder.callbacks = given.callbacks;
            builder.build()
        }
    )*};
}

impl InstrumentProvider for PerServiceMeter {
    synchronous! {
        u64_counter: InstrumentBuilder, Counter<u64>, add;
        f64_counter: InstrumentBuilder, Counter<f64>, add;
        i64_up_down_counter: InstrumentBuilder, UpDownCounter<i64>, add;
        f64_up_down_counter: InstrumentBuilder, UpDownCounter<f64>, add;
        u64_gauge: InstrumentBuilder, Gauge<u64>, record;
        i64_gauge: InstrumentBuilder, Gauge<i64>, record;
        f64_gauge: InstrumentBuilder, Gauge<f64>, record;
        u64_histogram: HistogramBuilder, Histogram<u64>, record, boundaries;
        f64_histogram: HistogramBuilder, Histogram<f64>, record, boundaries;
    }

    observable! {
        u64_observable_counter: ObservableCounter<u64>;
        f64_observable_counter: ObservableCounter<f64>;
        i64_observable_up_down_counter: ObservableUpDownCounter<i64>;
        f64_observable_up_down_counter: ObservableUpDownCounter<f64>;
        u64_observable_gauge: ObservableGauge<u64>;
        i64_observable_gauge: ObservableGauge<i64>;
        f64_observable_gauge: ObservableGauge<f64>;
    }
}
