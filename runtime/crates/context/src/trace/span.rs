//! The spans that Bosun runs users' code in: those of requests, messages, commands and pool jobs.

use std::borrow::Cow;
use std::cell::RefCell;
use std::fmt;
use std::sync::{Arc, OnceLock};

use bosun_engine::os::clock;
use opentelemetry::trace::{Status, TraceContextExt};
use opentelemetry::{Context, ContextGuard, KeyValue};
use parking_lot::Mutex;

use super::recording::Recording;
use super::stand_in;
use super::tracer::{SharedRecording, SpanHandle};
use crate::export::{AttributeSink, Attributes};

thread_local! {
    /// The innermost one that this thread is in.
    static ENTERED: RefCell<Option<Arc<Span>>> = const { RefCell::new(None) };
}

/// A recorded span. It ends when it is dropped, if not before.
pub struct Span {
    recording: SharedRecording,
    /// What `opentelemetry::Context::current` gives inside it.
    context: Context,
    stand_in: OnceLock<tracing::Span>,
}

pub(super) struct Entered {
    _context: ContextGuard,
    outer: Option<Arc<Span>>,
}

impl Drop for Entered {
    fn drop(&mut self) {
        let _ = ENTERED.try_with(|entered| entered.replace(self.outer.take()));
    }
}

impl Span {
    /// `outer` gives it its baggage.
    pub(super) fn new(recording: Recording, outer: &Context) -> Arc<Self> {
        let span = recording.ids.span_context(recording.state.clone(), false);
        let recording = Arc::new(Mutex::new(Some(recording)));
        Arc::new(Self {
            context: outer.with_span(SpanHandle::lent(span, &recording)),
            recording,
            stand_in: OnceLock::new(),
        })
    }

    pub(super) fn enter(self: &Arc<Self>) -> Entered {
        let outer = ENTERED.try_with(|entered| entered.replace(Some(Arc::clone(self))));
        Entered {
            _context: self.context.clone().attach(),
            outer: outer.unwrap_or(None),
        }
    }

    /// Its `tracing` span, which is made under `parent` the first time.
    pub(super) fn stand_in(&self, parent: &tracing::Span) -> &tracing::Span {
        self.stand_in.get_or_init(|| {
            let span = self.context.span().span_context().clone();
            stand_in::new(
                SpanHandle::lent(span, &self.recording),
                self.context.clone(),
                parent,
            )
        })
    }

    pub(super) fn change(&self, change: impl FnOnce(&mut Recording)) {
        self.recording.lock().as_mut().map(change);
    }

    pub fn set(&self, attributes: impl IntoIterator<Item = KeyValue>) {
        self.change(|span| attributes.into_iter().for_each(|one| span.set(one)));
    }

    pub fn rename(&self, name: impl Into<Cow<'static, str>>) {
        self.change(|span| span.name = name.into());
    }

    /// Marks the span as failed. `kind` is its `error.type`: a short name, not a message.
    pub fn fail(&self, kind: &str) {
        self.change(|span| span.fail(kind));
    }

    /// Ends the span now, even if tasks that it started still refer to it.
    pub fn end(&self) {
        if let Some(span) = self.recording.lock().take() {
            span.end(clock::system_time());
        }
    }

    /// Does what [`rename`](Self::rename), [`fail`](Self::fail), [`set`](Self::set) and
    /// [`end`](Self::end) would, and allocates nothing. The name comes in parts.
    pub fn end_with(
        &self,
        name: &[&str],
        failure: Option<&str>,
        describe: impl FnOnce(&mut Attributes<'_>),
    ) {
        let mut recording = self.recording.lock();
        if let Some(span) = &mut *recording {
            if failure.is_some() {
                span.set_status(Status::error(""));
            }
            span.end_with(clock::system_time(), name, |attributes| {
                describe(attributes);
                failure.inspect(|kind| attributes.text("error.type", kind));
            });
        }
        *recording = None;
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        self.end();
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.context.fmt(f)
    }
}

/// The `tracing` span for the one of Bosun's that this thread is in, if any.
pub fn current_stand_in() -> Option<tracing::Span> {
    let entered = ENTERED
        .try_with(|entered| entered.borrow().clone())
        .ok()??;
    // Users' layers run while it is made, and may ask for it.
    let stand_in = without_stand_in(|| entered.stand_in(&tracing::Span::none()).clone());
    Some(stand_in)
}

/// Runs `work`, in which `tracing` knows only the spans that were entered through it.
pub(super) fn without_stand_in<T>(work: impl FnOnce() -> T) -> T {
    let entered = ENTERED.try_with(RefCell::take).unwrap_or(None);
    let outcome = work();
    let _ = ENTERED.try_with(|slot| slot.replace(entered));
    outcome
}
