//! Sends one signal's messages to a collector, over HTTP or gRPC. Runs on the `otlp` thread.
//!
//! Unary gRPC is an HTTP/2 POST with five more bytes and a trailer, so both protocols share one
//! client, with its TLS, headers, compression and retries.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use bosun_engine::os::clock::{AtomicMoment, Moment, Throttle};
use bosun_engine::stats::Counter;
use bosun_telemetry::with_causes;
use bytes::Bytes;
use flate2::write::GzEncoder;
use http::Response;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, TE};
use http_body_util::{BodyExt, Limited};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::client::CollectorClient;
use super::message::{Message, PREFIX_BYTES};
use super::reply::{self, ExportError, PartialSuccess};
use crate::settings::destination::{Destination, OtlpProtocol};

const MAX_REPLY_BYTES: usize = 64 << 10;
const MAX_LOGGED_BYTES: usize = 1024;
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(5);
/// The longest that one message is kept past its timeout, through pauses and retries.
const MAX_OVERTIME: Duration = Duration::from_mins(5);

pub(super) struct Collector {
    pub(super) to: Destination,
    /// Encoded.
    pub(super) resource: Vec<u8>,
    /// Messages given up on, and the items in them.
    pub(super) failures: Counter,
    pub(super) failed: Counter,
    /// Items that a partial success left out.
    pub(super) rejected: Counter,
    in_flight: AtomicU64,
    client: CollectorClient,
    /// The end of the wait that the collector asked for, which holds for every message.
    paused_until: AtomicMoment,
    is_failing: AtomicBool,
    pauses: Throttle,
    partial_successes: Throttle,
    /// Once cancelled, a message gets one more try.
    exiting: CancellationToken,
}

impl Collector {
    pub(super) fn new(to: Destination, resource: Vec<u8>, exiting: CancellationToken) -> Self {
        Self {
            to,
            resource,
            failures: Counter::default(),
            failed: Counter::default(),
            rejected: Counter::default(),
            in_flight: AtomicU64::new(0),
            client: CollectorClient::default(),
            paused_until: AtomicMoment::new(Moment::ZERO),
            is_failing: AtomicBool::new(false),
            pauses: Throttle::default(),
            partial_successes: Throttle::default(),
            exiting,
        }
    }

    /// The items of the exports that have not ended.
    pub(super) fn in_flight(&self) -> u64 {
        self.in_flight.load(Relaxed)
    }

    /// Delivers the message, or counts what is lost of it.
    ///
    /// Past its timeout, the message is retried only while `has_room` is true, so that an old
    /// message does not displace newer records.
    pub(super) fn export<F: Fn() -> bool>(
        self: &Arc<Self>,
        message: Message,
        has_room: F,
    ) -> impl Future<Output = ()> + use<F> {
        let (this, items) = (Arc::clone(self), u64::from(message.items));
        self.in_flight.fetch_add(items, Relaxed);
        async move {
            let outcome = this.deliver(this.frame(message.bytes), has_room).await;
            this.report(outcome, items);
            this.in_flight.fetch_sub(items, Relaxed);
        }
    }

    fn report(&self, outcome: Result<PartialSuccess, String>, items: u64) {
        let partial = match outcome {
            Ok(partial) => partial,
            Err(cause) => {
                self.failures.increment();
                self.failed.add(items);
                return self.report_outage(&cause);
            }
        };
        let (signal, collector) = self.names();
        if self.is_failing.swap(false, Relaxed) {
            tracing::info!(signal, collector, "export recovered");
        }
        let rejected = u64::try_from(partial.rejected).unwrap_or(0).min(items);
        self.rejected.add(rejected);
        if partial != PartialSuccess::default() && self.partial_successes.allow().is_some() {
            let error = self.fit_to_log(partial.message);
            tracing::warn!(signal, collector, rejected, error, "export partly accepted");
        }
    }

    /// An outage is logged once, however many messages it delays.
    fn report_outage(&self, cause: &str) {
        if !self.is_failing.swap(true, Relaxed) {
            let ((signal, collector), error) = (self.names(), self.fit_to_log(cause.into()));
            tracing::warn!(signal, collector, error, "export failing");
        }
    }

    /// The signal, and the collector's URL without any password.
    fn names(&self) -> (&str, String) {
        let collector = self.to.url.origin().ascii_serialization();
        (self.to.signal.as_str(), collector)
    }

    /// A collector may quote the key that it refuses.
    fn fit_to_log(&self, mut text: String) -> String {
        let values = self
            .to
            .headers
            .values()
            .filter_map(|value| value.to_str().ok());
        for secret in values
            .flat_map(str::split_whitespace)
            .filter(|word| word.len() > 6)
        {
            text = text.replace(secret, "***");
        }
        text.truncate(text.floor_char_boundary(MAX_LOGGED_BYTES));
        text
    }

    async fn deliver(
        &self,
        body: Bytes,
        has_room: impl Fn() -> bool,
    ) -> Result<PartialSuccess, String> {
        let mut deadline = Moment::now() + self.to.timeout;
        let (latest, mut backoff) = (deadline + MAX_OVERTIME, FIRST_BACKOFF);
        let mut cause = format!("no answer in {:?}", self.to.timeout);
        loop {
            while let pause = self.paused_until.get().since(Moment::now())
                && !pause.is_zero()
            {
                sleep(pause).await;
                deadline = (deadline + pause).min(latest);
            }
            let is_last = self.exiting.is_cancelled();
            let sent = timeout(deadline.since(Moment::now()), self.send(body.clone()));
            let failure = match sent.await {
                Ok(Ok(partial)) => return Ok(partial),
                Ok(Err(failure)) => failure,
                Err(_) => ExportError::new(cause, true),
            };
            cause = failure.cause;
            let Some(asked) = failure.retry else {
                return Err(cause);
            };
            let now = Moment::now();
            if !asked.is_zero() {
                self.pause(now, asked.min(MAX_OVERTIME), &cause);
            }
            let wait = backoff.mul_f64(0.5 + fastrand::f64()).saturating_sub(asked);
            let is_overdue = now + wait >= deadline;
            if is_last || now + wait >= latest || (is_overdue && !has_room()) {
                return Err(cause);
            }
            if is_overdue {
                self.report_outage(&cause);
                deadline = (now + wait + self.to.timeout).min(latest);
            }
            self.exiting.run_until_cancelled(sleep(wait)).await;
            backoff = MAX_BACKOFF.min(backoff * 2);
        }
    }

    fn pause(&self, now: Moment, wait: Duration, cause: &str) {
        (self.paused_until).set(self.paused_until.get().max(now + wait));
        if self.pauses.allow().is_some() {
            let (signal, error) = (self.to.signal.as_str(), self.fit_to_log(cause.into()));
            tracing::warn!(signal, wait_ms = wait.as_millis(), error, "export paused");
        }
    }

    fn frame(&self, mut bytes: Vec<u8>) -> Bytes {
        if self.to.gzip {
            let mut encoder = GzEncoder::new(vec![0; PREFIX_BYTES], flate2::Compression::fast());
            let written =
                (encoder.write_all(&bytes[PREFIX_BYTES..])).and_then(|()| encoder.finish());
            bytes = written.expect("a Vec takes every write");
        }
        let length = (bytes.len() - PREFIX_BYTES) as u32;
        bytes[0] = self.to.gzip.into();
        bytes[1..PREFIX_BYTES].copy_from_slice(&length.to_be_bytes());
        match self.to.protocol {
            OtlpProtocol::Grpc => bytes.into(),
            OtlpProtocol::Http => Bytes::from(bytes).slice(PREFIX_BYTES..),
        }
    }

    async fn send(&self, body: Bytes) -> Result<PartialSuccess, ExportError> {
        let client = self
            .client
            .get(&self.to)
            .map_err(|error| ExportError::new(with_causes(&*error), false))?;
        let request = client.post(self.to.url.clone()).body(body);
        let (request, encoding) = match self.to.protocol {
            OtlpProtocol::Http => (
                request.header(CONTENT_TYPE, "application/x-protobuf"),
                CONTENT_ENCODING.as_str(),
            ),
            OtlpProtocol::Grpc => (
                (request.header(CONTENT_TYPE, "application/grpc")).header(TE, "trailers"),
                "grpc-encoding",
            ),
        };
        let request = match self.to.gzip {
            true => request.header(encoding, "gzip"),
            false => request,
        };
        let response = request.send().await;
        let response =
            response.map_err(|e| ExportError::new(with_causes(&e.without_url()), true))?;
        let (head, body) = Response::from(response).into_parts();
        let body = Limited::new(body, MAX_REPLY_BYTES).collect().await;
        if self.to.protocol == OtlpProtocol::Http || !head.status.is_success() {
            return reply::of_http(&head, &body.map(|body| body.to_bytes()).unwrap_or_default());
        }
        let body = body.map_err(|error| ExportError::new(with_causes(&*error), false))?;
        let trailers = body.trailers().cloned().unwrap_or(head.headers);
        reply::of_grpc(&trailers, &body.to_bytes())
    }
}
