//! OpenTelemetry's tracing API over a [`Recording`], for users' spans and for their hold on Bosun's.

use std::borrow::Cow;
use std::cell::Cell;
use std::sync::Arc;
use std::time::SystemTime;

use bosun_engine::os::clock;
use opentelemetry::trace::{
    self as api, Event, Link, SpanBuilder, SpanContext, SpanKind, Status, TraceContextExt,
};
use opentelemetry::{Context, InstrumentationScope, KeyValue};
use parking_lot::Mutex;

use super::policy::recorder;
use super::recording::{Origin, Parent, Recording};

/// Empty once the span has ended.
pub(super) type SharedRecording = Arc<Mutex<Option<Recording>>>;

thread_local! {
    static ADOPTED: Cell<Option<SpanHandle>> = const { Cell::new(None) };
}

/// Runs `start`, in which the tracer gives `span` in place of a new one.
pub(super) fn adopting<T>(span: SpanHandle, start: impl FnOnce() -> T) -> T {
    ADOPTED.set(Some(span));
    let started = start();
    ADOPTED.set(None);
    started
}

pub struct TracerProvider;

impl api::TracerProvider for TracerProvider {
    type Tracer = Tracer;

    fn tracer_with_scope(&self, scope: InstrumentationScope) -> Tracer {
        Tracer(Arc::new(scope))
    }
}

pub struct Tracer(Arc<InstrumentationScope>);

impl api::Tracer for Tracer {
    type Span = SpanHandle;

    fn build_with_context(&self, builder: SpanBuilder, context: &Context) -> SpanHandle {
        if let Ok(Some(adopted)) = ADOPTED.try_with(Cell::take) {
            return adopted;
        }
        let Some(recorder) = recorder().filter(|_| !context.is_telemetry_suppressed()) else {
            return SpanHandle::unrecorded(SpanContext::NONE);
        };
        let (parent, state) = (
            Parent::of(context),
            context.span().span_context().trace_state().clone(),
        );
        let ids = recorder.ids_under(parent);
        let span_context = ids.span_context(state.clone(), false);
        if !ids.flags.is_sampled() {
            return SpanHandle::unrecorded(span_context);
        }
        let origin = Origin::Library(Arc::clone(&self.0));
        let kind = builder.span_kind.unwrap_or(SpanKind::Internal);
        let mut span = Recording::start(recorder, origin, kind, ids, parent, state);
        span.name = builder.name;
        span.start = builder.start_time.unwrap_or(span.start);
        (builder.attributes.into_iter().flatten()).for_each(|attribute| span.set(attribute));
        (builder.events.into_iter().flatten()).for_each(|event| span.add_event(event));
        (builder.links.into_iter().flatten()).for_each(|link| span.add_link(link));
        SpanHandle {
            context: span_context,
            recording: Some(Arc::new(Mutex::new(Some(span)))),
            may_end: true,
        }
    }
}

pub struct SpanHandle {
    context: SpanContext,
    recording: Option<SharedRecording>,
    may_end: bool,
}

impl SpanHandle {
    /// For a span that Bosun ends itself.
    pub(super) fn lent(context: SpanContext, recording: &SharedRecording) -> Self {
        Self {
            context,
            recording: Some(Arc::clone(recording)),
            may_end: false,
        }
    }

    fn unrecorded(context: SpanContext) -> Self {
        Self {
            context,
            recording: None,
            may_end: false,
        }
    }

    fn change(&self, change: impl FnOnce(&mut Recording)) {
        if let Some(shared) = &self.recording {
            shared.lock().as_mut().map(change);
        }
    }

    fn take(&self) -> Option<Recording> {
        self.recording
            .as_ref()
            .filter(|_| self.may_end)?
            .lock()
            .take()
    }
}

impl api::Span for SpanHandle {
    fn span_context(&self) -> &SpanContext {
        &self.context
    }

    fn is_recording(&self) -> bool {
        (self.recording.as_ref()).is_some_and(|shared| shared.lock().is_some())
    }

    fn set_attribute(&mut self, attribute: KeyValue) {
        self.change(|span| span.set(attribute));
    }

    fn add_event_with_timestamp<T>(&mut self, name: T, time: SystemTime, attributes: Vec<KeyValue>)
    where
        T: Into<Cow<'static, str>>,
    {
        let event = Event::new(name, time, attributes, 0);
        self.change(|span| span.add_event(event));
    }

    fn add_link(&mut self, other: SpanContext, attributes: Vec<KeyValue>) {
        self.change(|span| span.add_link(Link::new(other, attributes, 0)));
    }

    fn set_status(&mut self, status: Status) {
        self.change(|span| span.set_status(status));
    }

    fn update_name<T: Into<Cow<'static, str>>>(&mut self, name: T) {
        let name = name.into();
        self.change(|span| span.name = name);
    }

    fn end_with_timestamp(&mut self, time: SystemTime) {
        if let Some(span) = self.take() {
            span.end(time);
        }
    }
}

impl Drop for SpanHandle {
    fn drop(&mut self) {
        if let Some(span) = self.take() {
            span.end(clock::system_time());
        }
    }
}
