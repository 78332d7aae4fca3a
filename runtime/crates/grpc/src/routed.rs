//! Gives a call that no added service takes to the HTTP router, which may have a tonic service inside.

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::response::Response;
use bosun_http::{Found, RouteLookup, has_content_type};
use http::{Method, Request, StatusCode, Uri};
use tonic::Status;
use tonic::body::Body;
use tower::{ServiceExt, service_fn};

use super::service::{GrpcService, method_path, no_such_service, service_of};

/// A request extension that marks a call as meant for the axum router.
#[derive(Clone)]
pub(super) struct Routed {
    /// The URI that the filters saw.
    pub(super) uri: Uri,
    /// A filter passed the call only because of this URI's path.
    pub(super) is_only_for_this_path: bool,
}

/// `router` has been given its state.
pub(super) fn service(router: &Router) -> GrpcService {
    let (router, routes) = (router.clone(), Arc::new(RouteLookup::new(router)));
    GrpcService::new(service_fn(move |mut request: Request<Body>| {
        let router = is_for_a_service(&routes, request.uri()).then(|| router.clone());
        // tonic ignores this limit, which stops an HTTP handler from buffering a body that the
        // memory budget counts as a stream.
        DefaultBodyLimit::max(0).apply(&mut request);
        async move {
            match router {
                Some(router) => router.oneshot(request).await.map(as_grpc),
                None => Ok(no_such_service()),
            }
        }
    }))
}

/// A client must not reach an HTTP handler by labelling its request as gRPC, which has other limits.
fn is_for_a_service(routes: &RouteLookup, uri: &Uri) -> bool {
    let name = service_of(method_path(uri.path()));
    name.contains(|letter: char| letter == '.' || letter.is_ascii_uppercase())
        && match routes.find(&Method::POST, uri) {
            Found::Route(template, has_handler) => {
                has_handler && template.as_str().split('/').any(|segment| segment == name)
            }
            Found::Nested | Found::Fallback => true,
        }
}

/// A fallback or a layer may have answered as it would an HTTP request.
fn as_grpc(response: Response) -> Response {
    if has_content_type(response.headers(), "application/grpc") {
        return response;
    }
    let text = format!("the router answered {}", response.status());
    match response.status() {
        StatusCode::UNAUTHORIZED => Status::unauthenticated(text).into_http(),
        StatusCode::FORBIDDEN => Status::permission_denied(text).into_http(),
        status if matches!(status.as_u16(), 429 | 502..=504) => {
            Status::unavailable(text).into_http()
        }
        status if status.is_server_error() => Status::internal(text).into_http(),
        _ => no_such_service(),
    }
}
