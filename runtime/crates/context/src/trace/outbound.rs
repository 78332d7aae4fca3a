//! The span of an outbound call, and the headers that continue a trace elsewhere.

use bosun_engine::os::clock;
use http::{HeaderMap, HeaderName, HeaderValue};
use opentelemetry::baggage::BaggageExt;
use opentelemetry::trace::{SpanKind, TraceContextExt, TraceState};
use opentelemetry::{Context, KeyValue};

use super::b3::B3;
use super::ids::Ids;
use super::policy::{propagators, recorder};
use super::recording::{Origin, Parent, Recording};
use super::w3c;
use crate::export::Attributes;
use crate::{RequestContext, grpc_headers};

/// In an unsampled trace it records nothing, and no closure runs.
pub struct ClientSpan(Option<Box<Recording>>);

impl ClientSpan {
    /// Writes the headers that make the receiver's span its child. Outside any trace, it starts one.
    ///
    /// If it is not recorded, nobody would export that parent, so the current context is passed on.
    pub fn start(
        request: Option<&RequestContext>,
        headers: &mut HeaderMap,
        with_baggage: bool,
    ) -> Self {
        Self::begin(request, |ids, context| {
            inject(ids, context, request, headers, with_baggage);
        })
    }

    /// For a protocol that carries no trace. The span belongs to the current request, if any.
    pub fn without_headers() -> Self {
        match recorder() {
            Some(_) => Self::begin(crate::current().get().map(|own| &**own), |_, _| {}),
            None => Self(None),
        }
    }

    fn begin(
        request: Option<&RequestContext>,
        pass_on: impl FnOnce(Option<Ids>, &Context),
    ) -> Self {
        let context = Context::current();
        let parent = current(&context, request);
        let own = recorder().map(|recorder| (recorder, recorder.ids_under(parent)));
        let recorded = own.filter(|(_, ids)| ids.flags.is_sampled());
        let ids = match (recorded, parent) {
            (None, Some(parent)) => Some(parent.ids),
            _ => own.map(|(_, ids)| ids),
        };
        pass_on(ids, &context);
        Self(recorded.map(|(recorder, ids)| {
            let state = context.span().span_context().trace_state().clone();
            let (origin, kind) = (Origin::this_thread(), SpanKind::Client);
            Box::new(Recording::start(recorder, origin, kind, ids, parent, state))
        }))
    }

    pub fn set(&mut self, attribute: impl FnOnce() -> KeyValue) {
        if let Some(span) = &mut self.0 {
            span.set(attribute());
        }
    }

    /// Marks the present moment in the span.
    pub fn event(&mut self, name: &'static str) {
        if let Some(span) = &mut self.0 {
            span.mark(name);
        }
    }

    /// `failure` is its `error.type`.
    pub fn end(
        &mut self,
        name: &str,
        failure: Option<&str>,
        describe: impl FnOnce(&mut Attributes<'_>),
    ) {
        if let Some(mut span) = self.0.take() {
            failure.inspect(|kind| span.fail(kind));
            span.end_with(clock::system_time(), &[name], describe);
        }
    }
}

/// Writes the headers that make the receiver's span a child of the current one.
pub fn inject_current(request: Option<&RequestContext>, headers: &mut HeaderMap) {
    let context = Context::current();
    let ids = current(&context, request).map(|current| current.ids);
    inject(ids, &context, request, headers, true);
}

/// The innermost span, or else what stands for an unsampled request's.
fn current(context: &Context, request: Option<&RequestContext>) -> Option<Parent> {
    Parent::of(context).or_else(|| {
        Some(Parent {
            ids: request?.trace.propagated()?,
            is_remote: false,
        })
    })
}

fn inject(
    ids: Option<Ids>,
    context: &Context,
    request: Option<&RequestContext>,
    headers: &mut HeaderMap,
    with_baggage: bool,
) {
    let propagators = propagators();
    if let Some(ids) = ids {
        // W3C cannot leave the decision open, as B3 can, and would say "not sampled".
        if propagators.trace_context && ids.decision().is_some() {
            let mut parent = w3c::write_parent(ids);
            grpc_headers::mark_unique(&mut parent);
            headers.insert(w3c::TRACEPARENT, parent);
            if let Some(state) = state(ids, context, request) {
                set(headers, w3c::TRACESTATE, state);
            }
        }
        for (is_on, form) in [
            (propagators.b3, B3::Single),
            (propagators.b3_multi, B3::Multiple),
        ] {
            if is_on {
                form.write(ids, |name, text| {
                    set(headers, HeaderName::from_static(name), text)
                });
            }
        }
    }
    if with_baggage && propagators.baggage && !context.baggage().is_empty() {
        set(headers, w3c::BAGGAGE, w3c::write_baggage(context.baggage()));
    }
}

fn set(headers: &mut HeaderMap, name: HeaderName, text: String) {
    match HeaderValue::try_from(text) {
        Ok(value) if !value.is_empty() => _ = headers.insert(name, value),
        _ => {}
    }
}

/// OpenTelemetry cannot hold every key that W3C allows. It then holds none, and the request's own
/// header is used.
fn state(ids: Ids, context: &Context, request: Option<&RequestContext>) -> Option<String> {
    let span = context.span();
    let held = span.span_context().trace_state();
    if *held != TraceState::NONE {
        return Some(held.header());
    }
    let trace = Some(&request?.trace).filter(|trace| trace.ids.trace == ids.trace)?;
    w3c::write_state(trace.state.as_ref()?)
}
