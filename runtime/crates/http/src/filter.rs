//! How an optional part sees a request before it is routed.

use std::sync::Arc;

use axum::body::Body;
use bosun_context::RequestContext;
use bosun_context::error::Error;
use futures_util::future::BoxFuture;
use http::request::Parts;
use http::{Method, Request, Response};

use super::connection::HttpConnection;

/// Can refuse a request, add extensions to it, or change its destination.
///
/// A filter runs on the request's reactor after load shedding, so it must not block. Health checks
/// skip the filters.
pub trait Filter: Send + Sync {
    /// Decides what happens to one request.
    fn apply(&self, request: Inbound<'_>) -> Verdict;
}

/// A request as a [`Filter`] sees it. The body has not been read.
pub struct Inbound<'a> {
    /// The method, URI, headers and extensions.
    pub head: &'a mut Parts,
    /// Where the request goes if every filter passes it.
    pub destination: &'a mut Destination,
    /// The request's id, deadline and route.
    pub context: &'a RequestContext,
    /// The index of the worker that serves the request, for state that workers must not share.
    pub worker: usize,
    /// Whether this filter has already answered [`Verdict::Wait`] for this request.
    pub has_waited: bool,
}

/// A [`Filter`]'s decision.
pub enum Verdict {
    /// Go on to the next filter, or to the destination.
    Pass,
    /// Answer with this error.
    Refuse(Error),
    /// Ask the same filter again after this future. The request's deadline bounds the wait.
    Wait(BoxFuture<'static, ()>),
}

/// What will answer a request.
pub enum Destination {
    /// The service's axum router.
    Router,
    /// The [`GrpcServer`](super::GrpcServer).
    Grpc,
    /// A route that a filter has chosen.
    Gateway(Arc<dyn GatewayRoute>),
}

/// An HTTP route outside the axum router, which stands for a gRPC method.
pub trait GatewayRoute: Send + Sync {
    /// The gRPC method, as `/package.Service/Method`.
    fn grpc_path(&self) -> &str;

    /// The route's HTTP method. `None` stands for any.
    fn method(&self) -> Option<&Method>;

    /// The route's template, as metrics name it.
    fn template(&self) -> &str;

    /// One path that the template matches.
    fn example(&self) -> String;

    /// False if the request has the route's path but another HTTP method. Such a request gets 405
    /// or a CORS layer's answer, and never reaches the gRPC method.
    fn calls_method(&self) -> bool;

    /// Answers a request that every filter has passed.
    fn serve(
        self: Arc<Self>,
        request: Request<Body>,
        connection: &Arc<HttpConnection>,
        context: &Arc<RequestContext>,
    ) -> BoxFuture<'static, Response<Body>>;
}

/// The field of an OpenAPI operation that holds its [`GatewayRoute::grpc_path`].
pub const GRPC_METHOD_FIELD: &str = "x-grpc-method";

/// A request extension. A filter adds it to a gRPC call that passed only because of its path, so
/// that a layer which rewrites the path cannot take the call to another service.
#[derive(Clone, Copy)]
pub struct OnlyThisPath;
