//! One message, from its headers to its acknowledgement.
//!
//! Invariant: a message is acknowledged only after its handler has returned `Ok`.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use bosun_context::error::{Error, Result};
use bosun_context::trace::{Trace, conventions};
use bosun_context::{RequestContext, RequestId, RequestScope, Route};
use bosun_engine::os::clock::Moment;
use bosun_engine::stats::{ConsumerStats, Operation};
use futures_util::FutureExt;
use http::{HeaderMap, HeaderName, HeaderValue};
use opentelemetry::KeyValue;
use opentelemetry::trace::SpanKind;
use tokio::time::timeout;

use super::message::Message;

const PROPAGATED: [&str; 4] = ["traceparent", "tracestate", "baggage", "x-request-id"];
/// How long an `ack` or a `nack` may take.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Processor {
    stats: Arc<ConsumerStats>,
    timeout: Duration,
    span_name: Arc<str>,
}

/// An error, and its `error.type`.
type LabelledError = (Error, &'static str);

impl Processor {
    pub(super) fn new(stats: Arc<ConsumerStats>, timeout: Duration) -> Self {
        let span_name = format!("process {}", stats.names.destination).into();
        Self {
            stats,
            timeout,
            span_name,
        }
    }

    /// Fails if the message could not be settled.
    pub(super) async fn process<M: Message, F: Future<Output = Result<()>>>(
        self: Arc<Self>,
        message: M,
        handler: impl FnOnce(Arc<M>) -> F,
    ) -> Result<()> {
        let read = catch_unwind(AssertUnwindSafe(|| (headers(&message), message.id())));
        let (headers, message_id) = read.unwrap_or_default();
        let request = Arc::new(self.context(&headers, message_id.as_deref()));
        let (consumer, message) = (&self.stats.names, Arc::new(message));
        let work = async {
            let handling = async { handler(Arc::clone(&message)).await };
            let handled = self.run(Operation::Process, self.timeout, handling).await;
            if let Err((error, _)) = &handled {
                tracing::error!(%consumer, message_id, %error, "message failed");
            }

            // Calls that a `nack` makes must not inherit a deadline that has passed.
            request.set_timeout(None);
            let settled = match &handled {
                Ok(()) => {
                    let ack = async { message.ack().await };
                    self.run(Operation::Ack, SETTLE_TIMEOUT, ack).await
                }
                Err((error, _)) => {
                    let nack = async { message.nack(error).await };
                    self.run(Operation::Nack, SETTLE_TIMEOUT, nack).await
                }
            };
            if let Err((error, _)) = &settled {
                tracing::warn!(%consumer, message_id, %error, "message not settled");
            }
            if let Some(span) = request.trace.span() {
                if let Err((_, kind)) = handled.as_ref().and(settled.as_ref()) {
                    span.fail(kind);
                }
                span.end();
            }
            settled.map_err(|(error, _)| error)
        };
        bosun_context::scope(RequestScope::new(Arc::clone(&request)), work).await
    }

    fn context(&self, headers: &HeaderMap, message_id: Option<&str>) -> RequestContext {
        let (id, trace) = (
            RequestId::of(headers),
            Trace::begin(SpanKind::Consumer, Some(headers)),
        );
        if let Some(span) = trace.span() {
            span.rename(self.span_name.to_string());
            let names = &self.stats.names;
            let mut all = conventions::messaging_labels(names, Operation::Process);
            all.push(KeyValue::new("request_id", id.to_string()));
            let message_id = message_id.map(str::to_owned);
            all.extend(message_id.map(|id| KeyValue::new("messaging.message.id", id)));
            span.set(all);
        }
        let request = RequestContext::new(id, trace, Moment::now(), Some(self.timeout));
        request.route.set(Route::Task(Arc::clone(&self.span_name)));
        request
    }

    /// Runs the user's code under a deadline and the panic guard, and records the outcome and the
    /// duration.
    async fn run(
        &self,
        operation: Operation,
        limit: Duration,
        work: impl Future<Output = Result<()>>,
    ) -> Result<(), LabelledError> {
        let started = Moment::now();
        let outcome = match AssertUnwindSafe(timeout(limit, work)).catch_unwind().await {
            Ok(Ok(Ok(()))) => Ok(()),
            Ok(Ok(Err(error))) => {
                let kind = conventions::code_name(error.kind());
                Err((error, kind))
            }
            Ok(Err(_)) => {
                let error = Error::timed_out().caused_by(format!("not done in {limit:?}"));
                Err((error, "DEADLINE_EXCEEDED"))
            }
            Err(_) => Err((Error::internal("it panicked"), "panic")),
        };
        let kind = outcome.as_ref().err().map(|(_, kind)| *kind);
        let duration = Moment::now().since(started);
        self.stats.record(operation, kind, duration);
        outcome
    }
}

/// The message's trace and request-id headers as HTTP headers, so that one parser reads both kinds.
fn headers(message: &impl Message) -> HeaderMap {
    let header = |name| {
        let value = HeaderValue::from_bytes(message.header(name)?).ok()?;
        Some((HeaderName::from_static(name), value))
    };
    PROPAGATED.into_iter().filter_map(header).collect()
}
