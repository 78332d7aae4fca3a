//! The HTTP client: reqwest, with Bosun's part as one middleware.

use std::sync::Arc;
use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{Extensions, Method, StatusCode};
use opentelemetry::KeyValue;
use reqwest::redirect;
use reqwest::{Request, Response, Url};
use reqwest_middleware::{
    ClientBuilder, ClientWithMiddleware, Error, Middleware, Next, RequestBuilder,
};
use rustls::ClientConfig;

use super::attempts::{RetryPolicy, RetryVerdict, SafeToRetry};
use super::call::{self, Call, Meters};
use super::limits::{CONNECT_TIMEOUT, CONNECTION_WINDOW, STREAM_WINDOW};
use super::target::Target;
use crate::os::clock;

const MAX_IDLE_CONNECTIONS: usize = 256;
const MAX_REDIRECTS: usize = 10;

/// An HTTP client for one upstream. Clones share its connections and its breaker.
///
/// Its requests have reqwest's builder methods, and `send` yields a [`reqwest::Response`].
#[derive(Clone, Debug)]
pub struct Http {
    client: ClientWithMiddleware,
    base: Arc<Url>,
}

/// A path below an upstream's address.
///
/// Text such as `"/orders?open=true"` is taken as it stands. An array such as `["orders", id]` has
/// each segment escaped, so use that for anything a user typed.
pub trait IntoPath {
    /// Appends the path to `base`, whose host it cannot change.
    #[doc(hidden)]
    fn below(self, base: &Url) -> String;
}

impl IntoPath for &str {
    fn below(self, base: &Url) -> String {
        match self {
            "" => base.to_string(),
            path => format!(
                "{}/{}",
                base.as_str().trim_end_matches('/'),
                path.trim_start_matches('/')
            ),
        }
    }
}

impl IntoPath for String {
    fn below(self, base: &Url) -> String {
        self.as_str().below(base)
    }
}

impl<const N: usize> IntoPath for [&str; N] {
    fn below(self, base: &Url) -> String {
        // No URL can carry these as segments; without one, the call would reach another resource.
        // An empty URL makes `send` fail.
        if self
            .iter()
            .any(|segment| matches!(*segment, "" | "." | ".."))
        {
            return String::new();
        }
        let escape = |segment| percent_encoding::utf8_percent_encode(segment, RESERVED).to_string();
        self.map(escape).join("/").below(base)
    }
}

const RESERVED: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

impl Http {
    pub(super) fn new(
        target: Target,
        tls: ClientConfig,
        timeout: Duration,
    ) -> reqwest::Result<Self> {
        // Ids and trace headers are for this upstream alone, so a redirect elsewhere is returned.
        let origin = target.url.origin();
        let redirects = redirect::Policy::custom(move |redirect| {
            if redirect.url().origin() == origin {
                redirect::Policy::limited(MAX_REDIRECTS).redirect(redirect)
            } else {
                redirect.stop()
            }
        });
        let client = reqwest::Client::builder()
            .tls_backend_preconfigured(tls)
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_initial_stream_window_size(STREAM_WINDOW)
            .http2_initial_connection_window_size(CONNECTION_WINDOW)
            .pool_max_idle_per_host(MAX_IDLE_CONNECTIONS)
            .redirect(redirects)
            .build()?;
        let base = Arc::new(target.url.clone());
        let meters = Meters::new(
            "http.client.request.duration",
            "Duration of outbound HTTP requests.",
            &target,
        );
        let outbound = Outbound {
            policy: RetryPolicy::new(target, timeout),
            meters,
        };
        Ok(Self {
            client: ClientBuilder::new(client).with(outbound).build(),
            base,
        })
    }

    /// Starts a request with any method.
    pub fn request(&self, method: Method, path: impl IntoPath) -> RequestBuilder {
        self.client.request(method, path.below(&self.base))
    }

    /// Starts a `GET` request.
    pub fn get(&self, path: impl IntoPath) -> RequestBuilder {
        self.request(Method::GET, path)
    }

    /// Starts a `POST` request.
    pub fn post(&self, path: impl IntoPath) -> RequestBuilder {
        self.request(Method::POST, path)
    }

    /// Starts a `PUT` request.
    pub fn put(&self, path: impl IntoPath) -> RequestBuilder {
        self.request(Method::PUT, path)
    }

    /// Starts a `PATCH` request.
    pub fn patch(&self, path: impl IntoPath) -> RequestBuilder {
        self.request(Method::PATCH, path)
    }

    /// Starts a `DELETE` request.
    pub fn delete(&self, path: impl IntoPath) -> RequestBuilder {
        self.request(Method::DELETE, path)
    }
}

struct Outbound {
    policy: RetryPolicy,
    meters: Arc<Meters>,
}

/// Gives `?` a status to find: `reqwest_middleware::Error` shows its content's source, not its content.
#[derive(Debug, thiserror::Error)]
#[error("the request was not sent")]
struct NotSent(#[source] tonic::Status);

#[tonic::async_trait]
impl Middleware for Outbound {
    async fn handle(
        &self,
        mut request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response, Error> {
        let method = crate::stats::KnownMethod::from(request.method()).as_str();
        let labels = vec![KeyValue::new("http.request.method", method)];
        let mut call = Call::start(&self.meters, method, labels, request.headers_mut());
        call.span.set(|| {
            [KeyValue::new(
                "url.full",
                without_query(request.url()).to_string(),
            )]
        });

        let deadline = call::deadline(Some(
            request.timeout().copied().unwrap_or(self.policy.timeout),
        ));
        // A streamed body cannot be sent twice.
        let repeatable = request.body().is_none_or(|body| body.as_bytes().is_some());
        let safe = repeatable && extensions.get::<SafeToRetry>().is_some();
        let mut attempts = self.policy.attempts(safe, deadline);
        loop {
            if let Err(failure) = attempts.start() {
                call.outcome(None, Some(failure.kind()));
                return Err(Error::middleware(NotSent(
                    failure.into_status(&self.policy.target),
                )));
            }
            if attempts.retries() > 0 {
                call.retried();
            }
            let spare = safe.then(|| request.try_clone()).flatten();
            *request.timeout_mut() =
                deadline.map(|deadline| deadline.saturating_duration_since(clock::instant()));
            if let Some(deadline) = deadline {
                call::send_deadline(request.headers_mut(), deadline);
            }
            let result = next.clone().run(request, extensions).await;
            let verdict = judge(&result, &mut call);
            match (attempts.retry_after(verdict).await, spare) {
                (true, Some(spare)) => request = spare,
                _ => return result.map_err(redact),
            }
        }
    }
}

fn judge(result: &Result<Response, Error>, call: &mut Call) -> RetryVerdict {
    let response = match result {
        Ok(response) => response,
        Err(error) => {
            let (kind, verdict) = if error.is_connect() {
                ("unreachable", RetryVerdict::TRANSIENT)
            } else if error.is_timeout() {
                ("timeout", RetryVerdict::TimedOut)
            } else if error.is_request() {
                ("connection_failed", RetryVerdict::TRANSIENT)
            } else {
                ("_OTHER", RetryVerdict::Untested)
            };
            call.outcome(None, Some(kind));
            return verdict;
        }
    };
    let status = response.status();
    let label = KeyValue::new("http.response.status_code", i64::from(status.as_u16()));
    call.outcome(
        Some(label),
        (status.as_u16() >= 400).then_some(status.as_str()),
    );
    match status {
        StatusCode::BAD_GATEWAY | StatusCode::SERVICE_UNAVAILABLE => {
            // The header's other form, a date, is for waits far longer than a caller's.
            let seconds = |value: &http::HeaderValue| value.to_str().ok()?.parse().ok();
            let wait = response
                .headers()
                .get(RETRY_AFTER)
                .map_or(0, |value| seconds(value).unwrap_or(u64::MAX));
            RetryVerdict::Transient {
                wait: Duration::from_secs(wait),
            }
        }
        StatusCode::GATEWAY_TIMEOUT => RetryVerdict::TimedOut,
        _ if status.is_server_error() => RetryVerdict::Failed,
        _ => RetryVerdict::Healthy,
    }
}

/// Errors end up in logs, and a query may hold a key.
fn redact(mut error: Error) -> Error {
    if let Some(url) = error.url_mut() {
        url.set_query(None);
    }
    error
}

fn without_query(url: &Url) -> Url {
    let mut url = url.clone();
    url.set_query(None);
    url
}
