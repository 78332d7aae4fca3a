//! The responses that Bosun gives in a handler's place.

use std::sync::atomic::Ordering::Relaxed;

use axum::body::Body;
use axum::response::IntoResponse;
use bosun_context::BodyFailure;
use bosun_context::error::{Error, problem};
use bosun_engine::memory::Shortage;
use bosun_engine::stats::{Code, Limit, Shed};
use http::{Response, StatusCode};

use super::server::ServedConnection;

pub(super) enum RequestFailure {
    Error(Error),
    /// Load shedding refused the request before its handler started.
    Shed(Shed),
    /// The request breaks HTTP's rules. Holds the explanation for the client.
    Malformed(&'static str),
    GrpcOverHttp1,
    Body(BodyFailure),
}

impl RequestFailure {
    /// The limit to report if this failure makes the connection close.
    pub(super) fn limit(&self) -> Option<Limit> {
        match self {
            Self::Body(BodyFailure::Stalled) => Some(Limit::IoTimeout),
            Self::Body(BodyFailure::OutOfMemory) | Self::Shed(Shed::Memory) => Some(Limit::Memory),
            _ => None,
        }
    }

    pub(super) fn respond(self, connection: &ServedConnection, is_grpc: bool) -> Response<Body> {
        match self {
            Self::Error(error) if is_grpc => connection.server().grpc().response(error),
            Self::Error(error) => error.into_response(),
            Self::Shed(reason) => {
                connection.stats().requests_refused(reason).increment();
                if reason == Shed::Memory {
                    connection.net.account.budget().note(Shortage::Refused);
                }
                Self::Error(Error::overloaded()).respond(connection, is_grpc)
            }
            Self::Malformed(why) => {
                connection.must_close.store(true, Relaxed);
                problem::response(StatusCode::BAD_REQUEST, why)
            }
            Self::GrpcOverHttp1 => grpc_over_http1(connection),
            Self::Body(BodyFailure::OutOfMemory) => {
                Self::Error(Error::overloaded()).respond(connection, is_grpc)
            }
            Self::Body(BodyFailure::Stalled) => problem::response(
                StatusCode::REQUEST_TIMEOUT,
                "the request's body stopped arriving",
            ),
        }
    }
}

/// HTTP/1 would lose the trailers that hold the call's status, so the caller would see a failure
/// whatever the handler did.
fn grpc_over_http1(connection: &ServedConnection) -> Response<Body> {
    const CAUSE: &str = "gRPC needs HTTP/2, and this call came over HTTP/1";
    if let Some(count) = connection.server().grpc_over_http1.allow() {
        let advice = "have the proxy in front speak HTTP/2 (h2c or gRPC) to this port";
        let peer = connection.net.peer;
        tracing::warn!(%peer, count, advice, "{CAUSE}");
    }
    let error = Error::with_code(Code::Internal, CAUSE);
    let mut response = connection.server().grpc().response(error);
    *response.status_mut() = StatusCode::HTTP_VERSION_NOT_SUPPORTED;
    response
}
