//! A call's status, in headers or trailers.

use axum::BoxError;
use axum::body::Body;
use bosun_context::error::Error;
use bosun_context::grpc_headers;
pub(crate) use bosun_context::grpc_headers::code;
use bosun_engine::stats::Code;
use http::{HeaderMap, Response};
use tonic::Status;

/// A response that is only a status.
pub(crate) fn response(error: Error) -> Response<Body> {
    Status::from(error).into_http()
}

/// Whether a status is an outbound call's, which a method has passed on with a bare `?`.
pub(crate) fn is_upstreams(headers: &HeaderMap) -> bool {
    grpc_headers::upstream(headers).is_some() && code(headers).is_some_and(|code| code != Code::Ok)
}

/// Logs such a status, and answers as `?` does in a `bosun::Result`.
#[cold]
pub(crate) fn hide_in_response(own: &mut Response<Body>) {
    // Unlike the headers, this one has its source.
    let status = own.extensions_mut().remove::<Status>();
    let status = status.or_else(|| Status::from_header_map(own.headers()));
    *own = response(status.map_or_else(Error::opaque, Error::from));
}

#[cold]
pub(crate) fn hide_in_trailers(own: &mut HeaderMap) {
    let error = Status::from_header_map(own).map_or_else(Error::opaque, Error::from);
    *own = trailers(error).unwrap_or_default();
}

pub(crate) fn trailers(error: Error) -> Result<HeaderMap, BoxError> {
    let mut trailers = HeaderMap::new();
    Status::from(error).add_header(&mut trailers)?;
    Ok(trailers)
}
