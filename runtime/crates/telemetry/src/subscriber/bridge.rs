//! Puts `tracing`'s spans and events into traces, as children of Bosun's own spans.
#![allow(unsafe_code)]

use std::any::TypeId;

use bosun_context::trace;
use opentelemetry::trace::TracerProvider;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Span};
use tracing_subscriber::Registry;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::{Context, Layer};

/// Takes level `INFO` and above, whatever the log filter says.
///
/// This must be the last layer. It may start a span while an event is being delivered, which would
/// use up what the filters of later layers had decided about that event.
pub(super) fn layer() -> impl Layer<Registry> {
    let bridge = tracing_opentelemetry::layer()
        .with_tracer(trace::TracerProvider.tracer("bosun"))
        .with_location(false)
        .with_target(false)
        .with_tracked_inactivity(false);
    InRequest(bridge).with_filter(LevelFilter::INFO)
}

/// Makes the request the parent of a span or an event that has no other. Passes everything else on.
struct InRequest<L>(L);

impl<L: Layer<Registry>> Layer<Registry> for InRequest<L> {
    /// An unsampled request has no span, so a user's span would start a trace of its own.
    fn on_new_span(&self, span: &Attributes<'_>, id: &Id, cx: Context<'_, Registry>) {
        let _request = trace::current_context().attach();
        self.0.on_new_span(span, id, cx);
    }

    /// tracing-opentelemetry adds an event only to a span of `tracing`'s.
    fn on_event(&self, event: &Event<'_>, cx: Context<'_, Registry>) {
        let is_orphan = event.is_contextual() && cx.lookup_current().is_none();
        let stand_in = is_orphan.then(trace::current_stand_in).flatten();
        let _request = stand_in.map(Span::entered);
        self.0.on_event(event, cx);
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, cx: Context<'_, Registry>) {
        self.0.on_record(id, values, cx);
    }

    fn on_follows_from(&self, id: &Id, follows: &Id, cx: Context<'_, Registry>) {
        self.0.on_follows_from(id, follows, cx);
    }

    fn on_enter(&self, id: &Id, cx: Context<'_, Registry>) {
        self.0.on_enter(id, cx);
    }

    fn on_exit(&self, id: &Id, cx: Context<'_, Registry>) {
        self.0.on_exit(id, cx);
    }

    fn on_close(&self, id: Id, cx: Context<'_, Registry>) {
        self.0.on_close(id, cx);
    }

    /// `OpenTelemetrySpanExt` finds tracing-opentelemetry's layer through this.
    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        // SAFETY: the inner layer upholds the same contract, and lives as long as this one.
        unsafe { self.0.downcast_raw(id) }
    }
}
