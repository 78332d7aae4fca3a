//! Has `tracing::Span::current` find Bosun's own spans, which a layer cannot do.
#![allow(unsafe_code)]

use std::any::TypeId;
use std::cell::Cell;

use bosun_context::trace;
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::Interest;
use tracing::{Dispatch, Event, Metadata, Subscriber};
use tracing_core::span::Current;
use tracing_subscriber::layer::Layered;
use tracing_subscriber::{Layer, Registry};

/// Passes everything else on.
pub(super) struct WithStandIns(
    pub(super) Layered<Vec<Box<dyn Layer<Registry> + Send + Sync>>, Registry>,
);

thread_local! {
    static MAY_HAVE_MADE_STAND_IN: Cell<bool> = const { Cell::new(false) };
}

impl WithStandIns {
    /// The layers' filters keep their decisions in a thread-local until the span or event comes. If
    /// its fields or its parent asked for the current span meanwhile, the stand-in has used those up.
    fn decide_again(&self, metadata: &Metadata<'_>) {
        if MAY_HAVE_MADE_STAND_IN.take() {
            self.0.enabled(metadata);
        }
    }
}

impl Subscriber for WithStandIns {
    fn current_span(&self) -> Current {
        let entered = self.0.current_span();
        // Bosun's span keeps its stand-in open.
        let stand_in = || {
            let span = trace::current_stand_in()?;
            MAY_HAVE_MADE_STAND_IN.set(true);
            Some(Current::new(span.id()?, span.metadata()?))
        };
        (entered.id().is_none().then(stand_in).flatten()).unwrap_or(entered)
    }

    fn on_register_dispatch(&self, subscriber: &Dispatch) {
        self.0.on_register_dispatch(subscriber);
    }

    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        self.0.register_callsite(metadata)
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        self.0.max_level_hint()
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        MAY_HAVE_MADE_STAND_IN.set(false);
        self.0.enabled(metadata)
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        self.decide_again(span.metadata());
        self.0.new_span(span)
    }

    fn record(&self, span: &Id, values: &Record<'_>) {
        self.0.record(span, values);
    }

    fn record_follows_from(&self, span: &Id, follows: &Id) {
        self.0.record_follows_from(span, follows);
    }

    fn event_enabled(&self, event: &Event<'_>) -> bool {
        self.decide_again(event.metadata());
        self.0.event_enabled(event)
    }

    fn event(&self, event: &Event<'_>) {
        self.0.event(event);
    }

    fn enter(&self, span: &Id) {
        self.0.enter(span);
    }

    fn exit(&self, span: &Id) {
        self.0.exit(span);
    }

    fn clone_span(&self, span: &Id) -> Id {
        self.0.clone_span(span)
    }

    fn try_close(&self, span: Id) -> bool {
        self.0.try_close(span)
    }

    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        if id == TypeId::of::<Self>() {
            return Some(std::ptr::from_ref(self).cast());
        }
        // SAFETY: the inner subscriber upholds the same contract, and lives as long as this one.
        unsafe { self.0.downcast_raw(id) }
    }
}
