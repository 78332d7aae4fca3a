//! Makes OpenTelemetry spans of `tracing`'s.

use std::cell::RefCell;

use opentelemetry::ContextGuard;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Subscriber, span};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use crate::context::trace;

/// Takes spans of level `INFO` and above, whatever the log filter says.
pub(super) fn layer<S>(provider: &SdkTracerProvider) -> impl Layer<S> + use<S>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let bridge = tracing_opentelemetry::layer()
        .with_tracer(provider.tracer("bosun"))
        .with_location(false)
        .with_target(false)
        .with_tracked_inactivity(false);
    let layers = Parent::Lend.and_then(bridge).and_then(Parent::TakeBack);
    // The SDK warns of a full queue while it holds the lock of the span that is ending. Adding that
    // warning to the span would wait for the same lock.
    let wanted = Targets::new().with_default(LevelFilter::INFO);
    layers.with_filter(wanted.with_target("opentelemetry", LevelFilter::OFF))
}

/// An unsampled request has no span to be the parent of a user's, which would then start a trace
/// of its own. These two steps lend it the request's ids, just while the bridge looks for a parent.
enum Parent {
    Lend,
    TakeBack,
}

impl<S: Subscriber> Layer<S> for Parent {
    fn on_new_span(&self, _: &span::Attributes<'_>, _: &span::Id, _: Context<'_, S>) {
        thread_local! {
            /// A stack, since formatting a span's fields may start another.
            static LENT: RefCell<Vec<ContextGuard>> = const { RefCell::new(Vec::new()) };
        }
        match self {
            Self::Lend => {
                let guard = trace::current_context().attach();
                let _ = LENT.try_with(|lent| lent.borrow_mut().push(guard));
            }
            Self::TakeBack => drop(LENT.try_with(|lent| lent.borrow_mut().pop())),
        }
    }
}
