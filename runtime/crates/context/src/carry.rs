//! Carrying a request's context into another task.

use std::sync::Arc;

use tracing::Instrument;

use super::current::{RequestScope, current, scope};

/// The request being served, to take into a task that Bosun did not start.
///
/// There its logs keep their id, and its outbound calls keep the id, the trace, the forwarded
/// headers and the deadline.
///
/// ```
/// # async fn price() {}
/// # async fn audit() {}
/// # async fn handler() {
/// let context = bosun::Context::current();
/// let priced = tokio::spawn(context.clone().scope(price()));
/// tokio::spawn(context.without_deadline().scope(audit())); // may outlast the request
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use = "it does nothing until `scope` runs a future in it"]
pub struct Context {
    request: RequestScope,
    span: tracing::Span,
}

impl Context {
    /// That of the current request. Outside a request, it holds only the current span.
    pub fn current() -> Self {
        Self {
            request: current(),
            span: tracing::Span::current(),
        }
    }

    /// The same, for work that may outlast the request, such as a WebSocket's.
    pub fn without_deadline(self) -> Self {
        let detached = self.request.get().map(|one| Arc::new(one.detached()));
        Self {
            request: detached.map(RequestScope::new).unwrap_or_default(),
            ..self
        }
    }

    /// Runs `future` on behalf of the request, on whichever task polls the result.
    pub fn scope<F: Future>(self, future: F) -> impl Future<Output = F::Output> + use<F> {
        scope(self.request, future.instrument(self.span))
    }
}
