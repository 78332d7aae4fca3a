//! axum's own refusals of a request, which keep their status when `?` takes them.

use std::error::Error as StdError;

use axum::extract::multipart::{MultipartError, MultipartRejection};
use axum::extract::rejection::{
    BytesRejection, FailedToBufferBody, FormRejection, JsonRejection, PathRejection,
    QueryRejection, RawFormRejection, RawPathParamsRejection, StringRejection,
};
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use http::StatusCode;
use http_body_util::LengthLimitError;

/// The status and the text for the client, if the fault is the client's.
pub(super) fn classify(error: &(dyn StdError + 'static)) -> Option<(StatusCode, String)> {
    macro_rules! any_of {
        ($($rejection:ty),+ $(,)?) => {$(
            if let Some(own) = error.downcast_ref::<$rejection>() {
                return own.status().is_client_error().then(|| (own.status(), own.body_text()));
            }
        )+};
    }
    any_of!(
        BytesRejection,
        FailedToBufferBody,
        FormRejection,
        JsonRejection,
        MultipartError,
        MultipartRejection,
        PathRejection,
        QueryRejection,
        RawFormRejection,
        RawPathParamsRejection,
        StringRejection,
        WebSocketUpgradeRejection,
    );
    // What `axum::body::to_bytes` gives.
    let is_too_long = error.is::<axum::Error>() && error.source()?.is::<LengthLimitError>();
    let text = "the request's body is too large";
    is_too_long.then(|| (StatusCode::PAYLOAD_TOO_LARGE, text.into()))
}
