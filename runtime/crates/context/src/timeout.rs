//! The layer with which a route changes its timeout.

use std::task::{Context, Poll};
use std::time::Duration;

use tower::{Layer, Service};

use super::with_current;

/// Gives HTTP routes their own timeout, longer or shorter than `BOSUN_REQUEST_TIMEOUT`.
///
/// ```
/// use std::time::Duration;
/// use axum::{Router, routing::get};
/// use bosun::RequestTimeout;
///
/// let patient = RequestTimeout::after(Duration::from_secs(300));
/// let routes: Router = Router::new().route("/report", get(async || "done").layer(patient));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct RequestTimeout(Option<Duration>);

impl RequestTimeout {
    /// Allows this long until the response's headers.
    pub fn after(timeout: Duration) -> Self {
        Self(Some(timeout))
    }

    /// Allows any time.
    pub fn none() -> Self {
        Self(None)
    }
}

impl<S> Layer<S> for RequestTimeout {
    type Service = WithTimeout<S>;

    fn layer(&self, inner: S) -> Self::Service {
        WithTimeout {
            inner,
            timeout: self.0,
        }
    }
}

/// A route under [`RequestTimeout`].
#[derive(Clone, Debug)]
pub struct WithTimeout<S> {
    inner: S,
    timeout: Option<Duration>,
}

impl<S: Service<R>, R> Service<R> for WithTimeout<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: R) -> S::Future {
        with_current(|current| current.set_timeout(self.timeout));
        self.inner.call(request)
    }
}
