//! The `tracing` span that stands for one of Bosun's own, for code that asks `tracing` for it.
//!
//! It costs more than the rest of a traced request, so it is made only when it is first needed: for
//! `tracing::Span::current`, or for an event outside the user's own spans.

use std::sync::OnceLock;

use opentelemetry::Context;
use tracing::{Dispatch, Level, Metadata, Span};
use tracing_core::callsite::DefaultCallsite;
use tracing_core::metadata::Kind;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use super::tracer::{SpanHandle, adopting};

/// Named, because the default one cannot always be asked for from inside itself.
static SUBSCRIBER: OnceLock<Dispatch> = OnceLock::new();

static CALLSITE: DefaultCallsite = DefaultCallsite::new(&METADATA);
static METADATA: Metadata<'static> = tracing_core::metadata! {
    name: "bosun",
    target: module_path!(),
    level: Level::INFO,
    fields: &[],
    callsite: &CALLSITE,
    kind: Kind::SPAN,
};

/// Until this is called with Bosun's subscriber, a stand-in is a disabled span.
pub fn make_stand_ins_with(subscriber: Dispatch) {
    let _ = SUBSCRIBER.set(subscriber);
}

/// Log lines in it get the fields of `parent`.
#[cold]
pub(super) fn new(span: SpanHandle, context: Context, parent: &Span) -> Span {
    // Asking also replaces what the layers' filters have decided about an event whose fields are
    // being worked out.
    let Some(subscriber) = SUBSCRIBER.get().filter(|one| one.enabled(&METADATA)) else {
        return Span::none();
    };
    let no_values = METADATA.fields().value_set(&[]);
    let stand_in = Span::child_of_with(parent, &METADATA, &no_values, subscriber);
    let _ = stand_in.set_parent(context); // For its baggage.
    // The bridge asks its tracer for a span when its context is first wanted.
    adopting(span, || drop(stand_in.context()));
    stand_in
}
