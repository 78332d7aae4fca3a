//! The gRPC side of the port in a build without the `grpc` feature. It claims no request, so what
//! would serve a call is never reached.

use std::convert::Infallible;
use std::future::Pending;

use axum::BoxError;
use axum::body::Body;
use bosun_context::error::{Error, Result};
use bosun_engine::lifecycle::Lifecycle;
use bosun_engine::net::{ConnectionState, PeerCertificates};
use bosun_engine::stats::Code;
use http::{HeaderMap, Request, Response};

pub(super) type GrpcFuture = Pending<Result<Response<Body>, Infallible>>;

#[derive(Default)]
pub struct GrpcRoutes {}

impl GrpcRoutes {
    pub(super) fn finish(self, _: &axum::Router, _: bool, _: Lifecycle) -> Result<Grpc> {
        Ok(Grpc)
    }
}

pub(super) struct Grpc;

impl Grpc {
    pub(super) fn claims<B>(&self, _: &Request<B>, _: Option<&http::HeaderValue>) -> bool {
        false
    }

    pub(super) fn is_routed(&self, _: &str) -> bool {
        false
    }

    pub(super) fn serves(&self, _: &str) -> bool {
        false
    }

    pub(super) fn declares(&self, _: &str) -> bool {
        false
    }
}

pub type TlsSocket = Box<bosun_engine::net::Socket>;

pub(super) struct TlsInfo(Option<PeerCertificates>);

impl TlsInfo {
    pub(super) fn of(connection: &ConnectionState) -> Option<Self> {
        let is_tls = connection.with_tls::<TlsSocket, _>(|_| ());
        is_tls.map(|()| Self(connection.peer_certificates()))
    }

    pub(super) fn certificates(&self) -> Option<PeerCertificates> {
        self.0.clone()
    }
}

pub(super) fn is_health(_: &str) -> bool {
    false
}

pub(super) fn is_web(_: &HeaderMap) -> bool {
    false
}

pub(super) fn code(_: &HeaderMap) -> Option<Code> {
    None
}

pub(super) fn response(_: Error) -> Response<Body> {
    unreachable!("no request is a gRPC call")
}

pub(super) fn trailers(_: Error) -> Result<HeaderMap, BoxError> {
    unreachable!("no request is a gRPC call")
}

pub(super) fn is_upstreams(_: &HeaderMap) -> bool {
    false
}

pub(super) fn hide_in_response(_: &mut Response<Body>) {}

pub(super) fn hide_in_trailers(_: &mut HeaderMap) {}
