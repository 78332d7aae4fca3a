//! What travels with an outbound call, and what is recorded about it.
//!
//! One span and one duration cover a call with all its retries. Labels come from the service's
//! code and the upstream's status, never from a URL's path.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::HeaderMap;
use opentelemetry::KeyValue;
use opentelemetry::metrics::{Counter, Histogram};

use super::target::Target;
use crate::context::trace::Span;
use crate::context::{REQUEST_ID, grpc_headers, with_current};
use crate::os::clock;
use crate::stats;

/// One upstream's instruments.
#[derive(Debug)]
pub(super) struct Meters {
    duration: Histogram<f64>,
    retries: Counter<u64>,
    upstream: [KeyValue; 2],
}

impl Meters {
    pub(super) fn new(
        duration: &'static str,
        description: &'static str,
        target: &Target,
    ) -> Arc<Self> {
        let meter = opentelemetry::global::meter("bosun");
        let bounds =
            stats::Histogram::BOUNDS.map(|nanos| Duration::from_nanos(nanos).as_secs_f64());
        Arc::new(Self {
            duration: meter
                .f64_histogram(duration)
                .with_unit("s")
                .with_description(description)
                .with_boundaries(bounds.into())
                .build(),
            retries: meter
                .u64_counter("bosun.client.retries")
                .with_description("Outbound calls that were sent again.")
                .build(),
            upstream: [
                KeyValue::new("server.address", Arc::<str>::from(target.host.as_str())),
                KeyValue::new("server.port", i64::from(target.port)),
            ],
        })
    }
}

/// A call under way. It is recorded when dropped: as cancelled, unless it was given an outcome.
pub(super) struct Call {
    pub(super) span: Span,
    meters: Arc<Meters>,
    labels: Vec<KeyValue>,
    started: Instant,
    /// The status to record if the caller leaves, for protocols that have one.
    status: Option<KeyValue>,
    error: Option<String>,
}

impl Call {
    /// Runs on the caller's task, where the current request and span are known.
    pub(super) fn start(
        meters: &Arc<Meters>,
        name: &str,
        mut labels: Vec<KeyValue>,
        headers: &mut HeaderMap,
    ) -> Self {
        labels.extend_from_slice(&meters.upstream);
        let span = Span::client(|| (name.to_owned(), labels.clone()));
        span.inject(headers);
        if let Some(id) = with_current(|request| request.id.to_header()) {
            headers.entry(REQUEST_ID).or_insert(id);
        }
        Self {
            span,
            meters: meters.clone(),
            labels,
            started: clock::instant(),
            status: None,
            error: Some("cancelled".into()),
        }
    }

    /// Sets the outcome: a status label if there is one, and `error.type` if the call failed.
    pub(super) fn outcome(&mut self, status: Option<KeyValue>, error: Option<&str>) {
        (self.status, self.error) = (status, error.map(str::to_owned));
    }

    pub(super) fn retried(&self) {
        self.span.event("retry");
        self.meters.retries.add(1, &self.meters.upstream);
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.span.set(|| self.status.clone());
        self.labels.extend(self.status.take());
        if let Some(error) = self.error.take() {
            self.span.fail(&error);
            self.labels.push(KeyValue::new("error.type", error));
        }
        self.meters.duration.record(
            (clock::instant() - self.started).as_secs_f64(),
            &self.labels,
        );
    }
}

/// The sooner of the current request's deadline and `timeout` from now.
pub(super) fn deadline(timeout: Option<Duration>) -> Option<Instant> {
    let own = timeout.and_then(|timeout| clock::instant().checked_add(timeout));
    own.into_iter().chain(crate::context::deadline()).min()
}

/// Tells the upstream how long is left.
pub(super) fn send_deadline(headers: &mut HeaderMap, deadline: Instant) {
    grpc_headers::set_timeout(
        headers,
        deadline.saturating_duration_since(clock::instant()),
    );
}
