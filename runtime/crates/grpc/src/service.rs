//! A tonic service with its type erased.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::ready;

use axum::response::Response;
use http::Request;
use tonic::Status;
use tonic::body::Body;
use tower::service_fn;
use tower::util::BoxCloneSyncService;

/// A service's gRPC routes, as `App::grpc_layer` gives them to a layer.
pub type GrpcService = BoxCloneSyncService<Request<Body>, Response, Infallible>;

/// Services by their full names, such as `package.Service`.
pub(super) type Services = BTreeMap<&'static str, GrpcService>;

/// `/package.Service/Method`, without any prefix that a router or a layer will remove.
pub(super) fn method_path(path: &str) -> &str {
    let mut slashes = path
        .bytes()
        .enumerate()
        .rev()
        .filter(|(_, byte)| *byte == b'/');
    &path[slashes.nth(1).map_or(0, |(start, _)| start)..]
}

pub(super) fn service_of(path: &str) -> &str {
    let rest = path.strip_prefix('/').unwrap_or_default();
    let end = rest.bytes().position(|byte| byte == b'/');
    &rest[..end.unwrap_or(rest.len())]
}

pub(super) fn unimplemented() -> GrpcService {
    GrpcService::new(service_fn(|_| ready(Ok(no_such_service()))))
}

pub(super) fn no_such_service() -> Response {
    Status::unimplemented("there is no such service").into_http()
}
