//! The trace of one request, message or command.

use std::sync::Arc;

use http::{HeaderMap, HeaderValue};
use opentelemetry::baggage::BaggageExt;
use opentelemetry::trace::{SpanId, SpanKind, TraceContextExt, TraceState};
use opentelemetry::{Context, ContextGuard};

use super::ids::Ids;
use super::policy::{self, Propagators};
use super::recording::{Origin, Parent, Recording};
use super::span::{self, Span};
use super::{b3, w3c};

#[derive(Clone, Debug)]
pub struct Trace {
    pub ids: Ids,
    /// No caller sent the ids and no sampler judged them, so they are only for the log. Passed on,
    /// they would tell the next service not to record.
    is_local: bool,
    /// The caller's `tracestate`, not read until it is needed.
    pub(super) state: Option<HeaderValue>,
    scope: Option<Scope>,
}

/// What has to be current while the request's code runs.
#[derive(Clone, Debug)]
enum Scope {
    Recorded(Arc<Span>),
    Baggage(Arc<Context>),
}

pub(crate) struct Entered {
    _span: Option<span::Entered>,
    _baggage: Option<ContextGuard>,
}

impl Trace {
    /// A new trace with no span.
    pub(crate) fn unsampled() -> Self {
        Self {
            ids: Ids::random(),
            is_local: policy::recorder().is_none(),
            state: None,
            scope: None,
        }
    }

    /// Whether a header of this name can carry a caller's span or baggage.
    pub fn reads(name: &str) -> bool {
        matches!(
            name,
            "traceparent" | "baggage" | "b3" | "x-b3-traceid" | "x-b3-sampled" | "x-b3-flags"
        )
    }

    /// For a request. `has_context` says whether it has a header that a trace [reads](Self::reads).
    pub fn serve(headers: &HeaderMap, has_context: bool) -> Self {
        match has_context || policy::recorder().is_some() {
            true => Self::begin(SpanKind::Server, has_context.then_some(headers)),
            false => Self::unsampled(),
        }
    }

    /// Continues the caller's trace or starts one, with a span if it is sampled.
    pub fn begin(kind: SpanKind, headers: Option<&HeaderMap>) -> Self {
        let (propagators, recorder) = (policy::propagators(), policy::recorder());
        let caller = headers.and_then(|headers| caller(headers, propagators));
        let (caller, state) = caller.map_or((None, None), |(ids, state)| (Some(ids), state));
        let is_remote = true;
        let parent = caller.map(|ids| Parent { ids, is_remote });
        let ids = match (recorder, caller) {
            (Some(recorder), _) => recorder.ids_under(parent),
            // B3 can send a decision with no span.
            (None, Some(caller)) if caller.span == SpanId::INVALID => caller.child(),
            (None, caller) => caller.unwrap_or_else(Ids::random),
        };
        // A request that is not recorded has no span of its own, so the caller's stands for it.
        let span = caller.map(|caller| caller.span);
        let span = span.filter(|span| *span != SpanId::INVALID && !ids.flags.is_sampled());
        let ids = span.map_or(ids, |span| Ids { span, ..ids });
        let mut trace = Self {
            ids,
            is_local: recorder.is_none() && caller.is_none(),
            state,
            scope: None,
        };
        let baggage =
            (headers.filter(|_| propagators.baggage)).and_then(|all| w3c::list(all, w3c::BAGGAGE));
        let baggage = baggage.map(|list| Context::new().with_baggage(w3c::baggage(&list)));
        trace.scope = match recorder.filter(|_| ids.flags.is_sampled()) {
            Some(recorder) => {
                let (origin, state) = (Origin::this_thread(), trace.parsed_state());
                let span = Recording::start(recorder, origin, kind, ids, parent, state);
                Some(Scope::Recorded(Span::new(
                    span,
                    &baggage.unwrap_or_default(),
                )))
            }
            None => baggage.map(|context| Scope::Baggage(Arc::new(trace.within(&context)))),
        };
        trace
    }

    fn parsed_state(&self) -> TraceState {
        (self.state.as_ref().and_then(w3c::state)).unwrap_or(TraceState::NONE)
    }

    /// The ids that calls and messages carry, if there are any.
    pub(super) fn propagated(&self) -> Option<Ids> {
        (!self.is_local).then_some(self.ids)
    }

    pub(super) fn within(&self, context: &Context) -> Context {
        match self.propagated() {
            Some(ids) => {
                context.with_remote_span_context(ids.span_context(self.parsed_state(), false))
            }
            None => context.clone(),
        }
    }

    /// The request's span, if it is sampled.
    pub fn span(&self) -> Option<&Span> {
        match self.scope.as_ref()? {
            Scope::Recorded(span) => Some(span),
            Scope::Baggage(_) => None,
        }
    }

    /// Makes the request's span and baggage current, if it has either.
    pub(crate) fn enter(&self) -> Option<Entered> {
        self.scope.as_ref().map(Scope::enter)
    }
}

impl Scope {
    #[inline(never)]
    fn enter(&self) -> Entered {
        let (_span, _baggage) = match self {
            Self::Recorded(span) => (Some(span.enter()), None),
            Self::Baggage(context) => (None, Some(Context::clone(context).attach())),
        };
        Entered { _span, _baggage }
    }
}

/// The caller's span, and its `tracestate`.
fn caller(headers: &HeaderMap, propagators: Propagators) -> Option<(Ids, Option<HeaderValue>)> {
    let w3c = propagators
        .trace_context
        .then(|| w3c::parent(headers))
        .flatten();
    let reads_b3 =
        (propagators.b3 || propagators.b3_multi) && (w3c.is_none() || propagators.prefers_b3);
    let b3 = reads_b3.then(|| b3::parent(|name| headers.get(name)?.to_str().ok()));
    // A decision alone does not replace a whole context.
    let b3 = (b3.flatten()).filter(|b3| w3c.is_none() || b3.span != SpanId::INVALID);
    let ids = b3.or(w3c)?;
    let has_state = w3c.is_some_and(|w3c| w3c.trace == ids.trace);
    Some((
        ids,
        has_state
            .then(|| w3c::list(headers, w3c::TRACESTATE))
            .flatten(),
    ))
}
