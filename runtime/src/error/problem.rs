//! RFC 9457 problem documents.

use std::mem;

use axum::body::Body;
use axum::response::Response;
use futures_util::FutureExt;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, StatusCode};
use http_body::Body as _;
use http_body_util::BodyExt;
use serde::Serialize;

use super::OPAQUE;
use crate::context;

#[derive(Serialize)]
struct ProblemDetails<'a> {
    r#type: &'static str,
    title: &'static str,
    status: u16,
    detail: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    request_id: Option<String>,
}

pub(crate) fn response(status: StatusCode, detail: &str) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    describe(&mut response, detail);
    if status == StatusCode::SERVICE_UNAVAILABLE {
        let seconds = HeaderValue::from_static("1");
        response.headers_mut().insert(RETRY_AFTER, seconds);
    }
    response
}

fn describe(response: &mut Response, detail: &str) {
    let title = response.status().canonical_reason().unwrap_or("Error");
    let problem = ProblemDetails {
        r#type: "about:blank",
        title,
        status: response.status().as_u16(),
        detail: if detail.is_empty() { title } else { detail },
        request_id: context::request_id(),
    };
    let json = serde_json::to_vec(&problem).expect("strings and numbers serialise");
    let length = json.len().into();
    *response.body_mut() = json.into();
    let headers = response.headers_mut();
    headers.insert(CONTENT_LENGTH, length);
    let media_type = HeaderValue::from_static("application/problem+json");
    headers.insert(CONTENT_TYPE, media_type);
}

/// Rewrites one of axum's own error responses as a problem document, and leaves others alone.
///
/// axum does not mark them, so they are known by their shape: one of its statuses, with no body or
/// with a string. A handler's response of the same shape is rewritten too.
#[cold]
pub(crate) fn adopt_rejection(response: &mut Response) {
    const LONGEST: u64 = 64 * 1024;
    let status = response.status();
    let headers = response.headers();
    let length = response.body().size_hint().exact();
    let is_plain = match headers.get(CONTENT_TYPE) {
        Some(kind) => kind == "text/plain; charset=utf-8" && length.is_some_and(|n| n <= LONGEST),
        None => length == Some(0),
    };
    if !matches!(
        status.as_u16(),
        400 | 404 | 405 | 413 | 415 | 422 | 426 | 500
    ) || !is_plain
        || headers.contains_key(CONTENT_ENCODING)
    {
        return;
    }
    let body: Body = mem::take(response.body_mut());
    let text = match body.collect().now_or_never() {
        Some(Ok(text)) => text.to_bytes(),
        _ => Default::default(),
    };
    let text = String::from_utf8_lossy(&text);
    if status.is_server_error() {
        // Such as a missing extension, whose text names the service's types.
        tracing::error!(error = %text, "request failed");
        describe(response, OPAQUE);
    } else {
        describe(response, &text);
    }
}
