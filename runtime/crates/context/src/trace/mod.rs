//! Distributed traces: a request's place in one, the spans that are recorded, and their headers.
//!
//! Invariant: an unsampled request has ids, for its logs and perhaps its outbound calls, and nothing more. It
//! makes no span, takes no lock and, unless it brings baggage, allocates nothing.

mod b3;
pub mod conventions;
mod ids;
mod job;
mod outbound;
mod policy;
mod recording;
mod request;
mod sampler;
mod span;
mod stand_in;
mod tracer;
mod w3c;

use opentelemetry::Context;

pub use self::b3::B3;
pub use self::ids::Ids;
pub(crate) use self::job::JobSpan;
pub use self::outbound::{ClientSpan, inject_current};
pub use self::policy::{Policy, Propagators, Recorder, SpanLimits};
pub use self::request::Trace;
pub use self::sampler::Sampler;
pub use self::span::current_stand_in;
pub use self::stand_in::make_stand_ins_with;
pub use self::tracer::TracerProvider;
pub use self::w3c::BaggagePropagator;

/// The ids of the innermost span, where spans are recorded.
pub fn innermost_ids() -> Option<Ids> {
    policy::recorder().and_then(|_| Context::map_current(Ids::of))
}

/// OpenTelemetry's current context, with the request's ids if it has no span.
pub fn current_context() -> Context {
    let context = Context::current();
    if Ids::of(&context).is_some() {
        return context;
    }
    super::with_current(|request| request.trace.within(&context)).unwrap_or(context)
}
