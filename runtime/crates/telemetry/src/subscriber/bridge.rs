//! Puts `tracing`'s spans and events into traces.

use std::cell::RefCell;

use bosun_context::trace;
use opentelemetry::ContextGuard;
use opentelemetry::trace::TracerProvider;
use tracing::Event;
use tracing::span::{self, EnteredSpan};
use tracing_subscriber::Registry;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::{Context, Layer};

/// Takes level `INFO` and above, whatever the log filter says.
///
/// It must be the last layer. It may start a span while an event is being delivered, which would
/// use up what the filters of later layers had decided about that event.
pub(super) fn layer() -> impl Layer<Registry> {
    let bridge = tracing_opentelemetry::layer()
        .with_tracer(trace::TracerProvider.tracer("bosun"))
        .with_location(false)
        .with_target(false)
        .with_tracked_inactivity(false);
    let layers = Parent::Lend.and_then(bridge).and_then(Parent::TakeBack);
    layers.with_filter(LevelFilter::INFO)
}

/// These two steps give the bridge the request as a parent, just while it looks for one.
enum Parent {
    Lend,
    TakeBack,
}

impl Parent {
    fn step<T>(&self, lent: &RefCell<Vec<T>>, lend: impl FnOnce() -> T) {
        match self {
            Self::Lend => {
                let parent = lend();
                lent.borrow_mut().push(parent);
            }
            Self::TakeBack => {
                let _parent = lent.borrow_mut().pop();
            }
        }
    }
}

thread_local! {
    /// Stacks, since formatting a field may start another span or event.
    static CONTEXTS: RefCell<Vec<ContextGuard>> = const { RefCell::new(Vec::new()) };
    static SPANS: RefCell<Vec<Option<EnteredSpan>>> = const { RefCell::new(Vec::new()) };
}

impl Layer<Registry> for Parent {
    /// An unsampled request has no span, so a user's would start a trace of its own.
    fn on_new_span(&self, _: &span::Attributes<'_>, _: &span::Id, _: Context<'_, Registry>) {
        let _ = CONTEXTS.try_with(|lent| self.step(lent, || trace::current_context().attach()));
    }

    /// The bridge adds an event only to a span of `tracing`'s.
    fn on_event(&self, event: &Event<'_>, cx: Context<'_, Registry>) {
        if event.is_contextual() {
            let stand_in = || {
                cx.lookup_current()
                    .is_none()
                    .then(trace::current_stand_in)?
            };
            let entered = || stand_in().map(tracing::Span::entered);
            let _ = SPANS.try_with(|lent| self.step(lent, entered));
        }
    }
}
