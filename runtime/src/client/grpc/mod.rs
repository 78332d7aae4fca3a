//! The gRPC channel: a tower service under tonic's generated clients.
//!
//! tonic's own balanced channel keeps sending calls to an address that refuses connections, waits
//! for ever when it has none, and reports an expired deadline as `CANCELLED`. So this one holds
//! hyper's connections itself.

mod balancer;
mod connect;
mod reply;
mod request;

use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use axum::BoxError;
use futures_util::future::BoxFuture;
use http::{Request, Response, StatusCode, Uri};
use hyper::body::Incoming;
use opentelemetry::KeyValue;
use rustls::ClientConfig;
use tonic::body::Body;
use tonic::{Code, Status};

use self::balancer::Balancer;
pub(super) use self::balancer::{Resolver, system_resolver};
use self::connect::Connector;
use self::reply::Reply;
use self::request::Outgoing;
use super::attempts::{RetryPolicy, RetryVerdict, SafeToRetry};
use super::call::{self, Call, Meters};
use super::failure::CallFailure;
use super::target::Target;
use crate::context::grpc_headers;
use crate::os::clock;

/// How often a call that no server took is offered to another connection.
const MAX_HANDOVERS: usize = 3;

/// Connections to one gRPC upstream, for a generated client: `CatalogClient::new(channel)`.
///
/// Calls take turns over every address that the upstream's name resolves to. Clones share the
/// connections and the breaker.
#[derive(Clone)]
pub struct Channel(Arc<ChannelState>);

struct ChannelState {
    policy: RetryPolicy,
    meters: Arc<Meters>,
    balancer: Arc<Balancer>,
    origin: Uri,
}

impl Channel {
    pub(super) fn new(
        target: Target,
        tls: ClientConfig,
        timeout: Duration,
        resolver: Resolver,
    ) -> Result<Self, BoxError> {
        if target.url.path() != "/" {
            return Err(format!(
                "the gRPC address {} has a path; give only host:port",
                target.url
            )
            .into());
        }
        Ok(Self(Arc::new(ChannelState {
            meters: Meters::new(
                "rpc.client.call.duration",
                "Duration of outbound gRPC calls.",
                &target,
            ),
            balancer: Balancer::new(target.clone(), resolver, Connector::new(&target, tls)?),
            origin: target.url.as_str().parse()?,
            policy: RetryPolicy::new(target, timeout),
        })))
    }
}

impl fmt::Debug for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Channel({})", self.0.policy.target)
    }
}

impl tower::Service<Request<Body>> for Channel {
    type Response = Response<Body>;
    type Error = Status;
    type Future = BoxFuture<'static, Result<Response<Body>, Status>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Status>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        let shared = self.0.clone();
        let method = request.uri().path().trim_start_matches('/').to_owned();
        let labels = vec![
            KeyValue::new("rpc.system.name", "grpc"),
            KeyValue::new("rpc.method", method.clone()),
        ];
        let mut call = Call::start(&shared.meters, &method, labels, request.headers_mut());
        reply::record(&mut call, Code::Cancelled);

        let timeout = grpc_headers::timeout(request.headers());
        let deadline = call::deadline(timeout);
        let safe = request.extensions().get::<SafeToRetry>().is_some();
        Box::pin(async move {
            let mut outgoing = Outgoing::new(request, &shared.origin, deadline);
            // A call that is still streaming its request may rightly get no response for hours.
            let own_limit =
                (timeout.is_none() && outgoing.is_whole()).then_some(shared.policy.timeout);
            let own_limit = own_limit.and_then(|own_limit| clock::instant().checked_add(own_limit));
            let limit = own_limit.into_iter().chain(deadline).min();
            match shared.exchange(&mut outgoing, safe, limit, &call).await {
                Ok(response) => Ok(Reply::wrap(response, call, deadline)),
                Err(failure) => {
                    reply::record_failure(&mut call, &failure);
                    Err(failure.into_status(&shared.policy.target))
                }
            }
        })
    }
}

impl ChannelState {
    /// Gets a response's headers by `limit`, in as many attempts as the policy allows.
    async fn exchange(
        &self,
        outgoing: &mut Outgoing,
        safe: bool,
        limit: Option<Instant>,
        call: &Call,
    ) -> Result<Response<Incoming>, CallFailure> {
        let mut attempts = self.policy.attempts(safe && outgoing.is_whole(), limit);
        loop {
            attempts.start()?;
            if attempts.retries() > 0 {
                call.retried();
            }
            let result = match limit {
                Some(limit) => tokio::time::timeout_at(limit.into(), self.send(outgoing))
                    .await
                    .unwrap_or(Err(CallFailure::Timeout)),
                None => self.send(outgoing).await,
            };
            if !attempts.retry_after(judge(&result)).await {
                return result;
            }
        }
    }

    /// One attempt. A call that a closing connection turned away gave no handler a message, so it
    /// moves to another whether or not it is safe to repeat.
    async fn send(&self, outgoing: &mut Outgoing) -> Result<Response<Incoming>, CallFailure> {
        let mut handovers = 0;
        loop {
            let mut connection = self
                .balancer
                .pick()
                .await
                .map_err(CallFailure::Unreachable)?;
            let mut error = match connection.try_send_request(outgoing.next()).await {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            let untouched = outgoing.take_back(&mut error);
            if !untouched || handovers == MAX_HANDOVERS + self.balancer.len() {
                return Err(CallFailure::Broken(error.into_error().into()));
            }
            handovers += 1;
        }
    }
}

fn judge(result: &Result<Response<Incoming>, CallFailure>) -> RetryVerdict {
    match result
        .as_ref()
        .map_or_else(|failure| Some(failure.code()), early_code)
    {
        Some(Code::Unavailable) => RetryVerdict::TRANSIENT,
        Some(Code::DeadlineExceeded) => RetryVerdict::TimedOut,
        Some(Code::Internal | Code::Unknown | Code::DataLoss) => RetryVerdict::Failed,
        Some(Code::Cancelled) => RetryVerdict::Untested,
        _ => RetryVerdict::Healthy,
    }
}

/// The call's code, if the headers already settle it: a handler's error, or a proxy's.
fn early_code<B>(response: &Response<B>) -> Option<Code> {
    grpc_headers::code(response.headers()).or(match response.status() {
        StatusCode::OK => None,
        StatusCode::BAD_REQUEST => Some(Code::Internal),
        StatusCode::UNAUTHORIZED => Some(Code::Unauthenticated),
        StatusCode::FORBIDDEN => Some(Code::PermissionDenied),
        StatusCode::NOT_FOUND => Some(Code::Unimplemented),
        status if matches!(status.as_u16(), 429 | 502..=504) => Some(Code::Unavailable),
        _ => Some(Code::Unknown),
    })
}
