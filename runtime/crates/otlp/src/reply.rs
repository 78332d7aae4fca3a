//! What a collector's answer means, by OTLP's specification.

use std::time::Duration;

use bosun_context::retry_after;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, response};
use prost::Message;
use tonic::{Code, Status};
use tonic_types::StatusExt;

/// The three signals' responses differ only in their fields' names.
#[derive(Message)]
struct ExportResponse {
    #[prost(message, optional, tag = "1")]
    partial_success: Option<PartialSuccess>,
}

/// A message with nothing rejected is a warning.
#[derive(Message, PartialEq)]
pub(super) struct PartialSuccess {
    #[prost(int64, tag = "1")]
    pub(super) rejected: i64,
    #[prost(string, tag = "2")]
    pub(super) message: String,
}

#[derive(Debug, PartialEq)]
pub(super) struct ExportError {
    pub(super) cause: String,
    /// The wait that the collector asks for, perhaps none, if another try could help.
    pub(super) retry: Option<Duration>,
}

impl ExportError {
    pub(super) fn new(cause: impl ToString, is_transient: bool) -> Self {
        Self {
            cause: cause.to_string(),
            retry: is_transient.then_some(Duration::ZERO),
        }
    }
}

pub(super) fn of_http(head: &response::Parts, body: &[u8]) -> Result<PartialSuccess, ExportError> {
    let content_type = (head.headers.get(CONTENT_TYPE)).map_or(&b""[..], HeaderValue::as_bytes);
    if head.status.is_success() && content_type.starts_with(b"text/html") {
        let cause = "the answer is a web page, so the endpoint is not a collector's";
        return Err(ExportError::new(cause, false));
    }
    if head.status.is_success() {
        return Ok(partial_success(body));
    }
    let is_protobuf = content_type == b"application/x-protobuf";
    let status = is_protobuf.then(|| tonic_types::Status::decode(body).ok());
    let message =
        (status.flatten()).map_or_else(|| String::from_utf8_lossy(body).into(), |s| s.message);
    let cause = format!("the collector answered {}: {}", head.status, message.trim());
    let is_transient = matches!(head.status.as_u16(), 429 | 502..=504);
    Err(ExportError {
        cause: cause.trim_end_matches([':', ' ']).into(),
        retry: is_transient.then(|| retry_after(&head.headers).unwrap_or_default()),
    })
}

/// `trailers` are the headers if there are none.
pub(super) fn of_grpc(trailers: &HeaderMap, body: &[u8]) -> Result<PartialSuccess, ExportError> {
    let status = Status::from_header_map(trailers);
    let status = status.unwrap_or_else(|| Status::unknown("the answer is not gRPC"));
    let asked = status.get_details_retry_info();
    let is_transient = match status.code() {
        Code::Ok => return Ok(partial_success(&unframed(body))),
        Code::Cancelled | Code::DeadlineExceeded | Code::Aborted => true,
        Code::OutOfRange | Code::Unavailable | Code::DataLoss => true,
        // Without it, the message itself may be what is too much.
        Code::ResourceExhausted => asked.is_some(),
        _ => false,
    };
    Err(ExportError {
        cause: format!("{:?}: {}", status.code(), status.message()),
        retry: is_transient.then(|| asked.and_then(|info| info.retry_delay).unwrap_or_default()),
    })
}

/// A server may answer in the request's compression.
fn unframed(body: &[u8]) -> Vec<u8> {
    use std::io::Read;

    const MAX_BYTES: u64 = 64 << 10;
    let mut message = Vec::new();
    match body {
        [0, _, _, _, _, plain @ ..] => message.extend(plain),
        [1, _, _, _, _, gzip @ ..] => {
            let _ = (flate2::read::GzDecoder::new(gzip).take(MAX_BYTES)).read_to_end(&mut message);
        }
        _ => {}
    }
    message
}

/// The status has said that it was taken, so a body that cannot be read changes nothing.
fn partial_success(body: &[u8]) -> PartialSuccess {
    let response = ExportResponse::decode(body).ok();
    (response.and_then(|response| response.partial_success)).unwrap_or_default()
}
