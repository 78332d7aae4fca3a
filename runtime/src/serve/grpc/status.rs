//! A call's status, in headers or trailers.

use axum::BoxError;
use axum::body::Body;
use http::{HeaderMap, Response};
use tonic::Status;

pub(in crate::serve) use crate::context::grpc_headers::code;
use crate::error::Error;

/// A response that is only a status.
pub(in crate::serve) fn response(error: Error) -> Response<Body> {
    Status::from(error).into_http()
}

pub(in crate::serve) fn trailers(error: Error) -> Result<HeaderMap, BoxError> {
    let mut trailers = HeaderMap::new();
    Status::from(error).add_header(&mut trailers)?;
    Ok(trailers)
}
