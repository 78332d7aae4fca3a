//! Zipkin's B3 headers, in their single and their multiple form.
//!
//! Either form is read, whichever is written. A malformed one is dropped in silence.

use std::sync::LazyLock;

use opentelemetry::Context;
use opentelemetry::propagation::text_map_propagator::FieldIter;
use opentelemetry::propagation::{Extractor, Injector, TextMapPropagator};
use opentelemetry::trace::{SpanId, TraceContextExt, TraceFlags, TraceId, TraceState};

use super::ids::{DEBUG, Ids, UNDECIDED, unhex};

const SINGLE: &str = "b3";
const TRACE: &str = "x-b3-traceid";
const SPAN: &str = "x-b3-spanid";
const SAMPLED: &str = "x-b3-sampled";
const FLAGS: &str = "x-b3-flags";

/// The caller's span. If the caller gave only a decision, the trace is new and the span id invalid.
pub(super) fn parent<'a>(get: impl Fn(&'static str) -> Option<&'a str>) -> Option<Ids> {
    let single = get(SINGLE).and_then(
        |text| match text.split('-').take(5).collect::<Vec<_>>()[..] {
            [decision] => read(None, Some(decision)),
            [trace, span] => read(Some((trace, span)), None),
            [trace, span, decision] | [trace, span, decision, _] => {
                read(Some((trace, span)), Some(decision))
            }
            _ => None,
        },
    );
    single.or_else(|| {
        let debug = (get(FLAGS) == Some("1")).then_some("d");
        read(get(TRACE).zip(get(SPAN)), debug.or_else(|| get(SAMPLED)))
    })
}

fn read(ids: Option<(&str, &str)>, decision: Option<&str>) -> Option<Ids> {
    let flags = match decision {
        None => UNDECIDED,
        Some("0" | "false") => TraceFlags::NOT_SAMPLED,
        Some("1" | "true") => TraceFlags::SAMPLED,
        Some("d") => TraceFlags::SAMPLED | DEBUG,
        Some(_) => return None,
    };
    let Some((trace, span)) = ids else {
        let (trace, span) = (Ids::random().trace, SpanId::INVALID);
        return decision.map(|_| Ids { trace, span, flags });
    };
    let short = || unhex(trace.as_bytes()).map(|id| u64::from_be_bytes(id).into());
    let trace = unhex(trace.as_bytes()).map(u128::from_be_bytes);
    let ids = Ids {
        trace: TraceId::from(trace.or_else(short)?),
        span: SpanId::from_bytes(unhex(span.as_bytes())?),
        flags,
    };
    (ids.trace != TraceId::INVALID && ids.span != SpanId::INVALID).then_some(ids)
}

/// Writes one of the forms. As a [`TextMapPropagator`], it serves users' own transports.
#[derive(Clone, Copy, Debug)]
pub enum B3 {
    Single,
    Multiple,
}

impl B3 {
    pub(super) fn write(self, ids: Ids, mut set: impl FnMut(&'static str, String)) {
        let Ids { trace, span, .. } = ids;
        let decision = match ids.decision() {
            _ if ids.has(DEBUG) => Some("d"),
            decision => decision.map(|sampled| if sampled { "1" } else { "0" }),
        };
        match (self, decision) {
            (Self::Single, None) => set(SINGLE, format!("{trace}-{span}")),
            (Self::Single, Some(decision)) => set(SINGLE, format!("{trace}-{span}-{decision}")),
            (Self::Multiple, _) => {
                set(TRACE, trace.to_string());
                set(SPAN, span.to_string());
                match decision {
                    Some("d") => set(FLAGS, "1".into()),
                    Some(decision) => set(SAMPLED, decision.into()),
                    None => {}
                }
            }
        }
    }
}

impl TextMapPropagator for B3 {
    fn inject_context(&self, context: &Context, injector: &mut dyn Injector) {
        if let Some(ids) = Ids::of(context) {
            self.write(ids, |name, value| injector.set(name, value));
        }
    }

    fn extract_with_context(&self, context: &Context, extractor: &dyn Extractor) -> Context {
        match parent(|name| extractor.get(name)).filter(|ids| ids.span != SpanId::INVALID) {
            Some(ids) => context.with_remote_span_context(ids.span_context(TraceState::NONE, true)),
            None => context.clone(),
        }
    }

    fn fields(&self) -> FieldIter<'_> {
        static NAMES: LazyLock<[String; 5]> =
            LazyLock::new(|| [SINGLE, TRACE, SPAN, SAMPLED, FLAGS].map(Into::into));
        FieldIter::new(match self {
            Self::Single => &NAMES[..1],
            Self::Multiple => &NAMES[1..],
        })
    }
}

#[cfg(test)]
mod tests;
