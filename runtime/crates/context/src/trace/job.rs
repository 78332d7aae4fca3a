//! The span of work that is handed to another thread.

use std::sync::Arc;

use opentelemetry::baggage::BaggageExt;
use opentelemetry::trace::{SpanKind, TraceContextExt};
use opentelemetry::{Context, KeyValue};

use super::policy::recorder;
use super::recording::{Origin, Parent, Recording};
use super::span::{Span, without_stand_in};

/// Ends when it is dropped. In an unsampled trace it records nothing, and no closure runs.
pub(crate) struct JobSpan {
    /// The user's span where the job was made, whose fields its log lines get.
    outer: tracing::Span,
    own: Own,
}

enum Own {
    Recorded(Arc<Span>),
    /// With the context that the job was made in.
    Unrecorded(Context),
}

impl JobSpan {
    pub(crate) fn start(name: impl FnOnce() -> String) -> Self {
        let context = Context::current();
        let parent = Parent::of(&context).filter(|parent| parent.ids.flags.is_sampled());
        let own = match recorder().zip(parent) {
            Some((recorder, parent)) => {
                let state = context.span().span_context().trace_state().clone();
                let (origin, ids) = (Origin::this_thread(), parent.ids.child());
                let kind = SpanKind::Internal;
                let mut span = Recording::start(recorder, origin, kind, ids, Some(parent), state);
                span.name = name().into();
                Own::Recorded(Span::new(span, &context))
            }
            None => Own::Unrecorded(context),
        };
        Self {
            outer: without_stand_in(tracing::Span::current),
            own,
        }
    }

    /// Makes this the current span while `work` runs.
    pub(crate) fn in_scope<T>(&self, work: impl FnOnce() -> T) -> T {
        match &self.own {
            Own::Recorded(span) => {
                let stand_in = (!self.outer.is_none()).then(|| span.stand_in(&self.outer));
                let _stand_in = stand_in.map(tracing::Span::enter);
                let _entered = span.enter();
                work()
            }
            Own::Unrecorded(context) => {
                let _entered = self.outer.enter();
                let says_something = context.has_active_span() || !context.baggage().is_empty();
                let _attached = says_something.then(|| context.clone().attach());
                work()
            }
        }
    }

    pub(crate) fn set<A: IntoIterator<Item = KeyValue>>(&self, attributes: impl FnOnce() -> A) {
        if let Own::Recorded(span) = &self.own {
            span.set(attributes());
        }
    }

    /// Marks the present moment in the span.
    pub(crate) fn event(&self, name: &'static str) {
        if let Own::Recorded(span) = &self.own {
            span.change(|span| span.mark(name));
        }
    }

    pub(crate) fn fail(&self, kind: &str) {
        if let Own::Recorded(span) = &self.own {
            span.fail(kind);
        }
    }
}
