//! Which HTTP status stands for which gRPC code.

use bosun_engine::stats::Code;
use http::StatusCode;

/// The status that nginx made customary for a client that left before the response.
pub fn client_left() -> StatusCode {
    StatusCode::from_u16(499).expect("499 is in range")
}

/// The mapping that `google.rpc.Code` documents.
pub(super) fn status_of(code: Code) -> StatusCode {
    match code {
        Code::InvalidArgument | Code::FailedPrecondition | Code::OutOfRange => {
            StatusCode::BAD_REQUEST
        }
        Code::Unauthenticated => StatusCode::UNAUTHORIZED,
        Code::PermissionDenied => StatusCode::FORBIDDEN,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::AlreadyExists | Code::Aborted => StatusCode::CONFLICT,
        Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
        Code::Cancelled => client_left(),
        Code::Unimplemented => StatusCode::NOT_IMPLEMENTED,
        Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        Code::DeadlineExceeded => StatusCode::GATEWAY_TIMEOUT,
        Code::Ok | Code::Unknown | Code::Internal | Code::DataLoss => {
            StatusCode::INTERNAL_SERVER_ERROR
        }
    }
}

/// The code that is nearest in meaning, or `None` for a status that reports no error.
pub(super) fn code_of(status: StatusCode) -> Option<Code> {
    Some(match status.as_u16() {
        401 => Code::Unauthenticated,
        403 | 451 => Code::PermissionDenied,
        404 | 410 => Code::NotFound,
        409 => Code::AlreadyExists,
        402 | 412 | 423 | 424 | 428 => Code::FailedPrecondition,
        416 => Code::OutOfRange,
        429 | 507 => Code::ResourceExhausted,
        499 => Code::Cancelled,
        501 => Code::Unimplemented,
        502 | 503 => Code::Unavailable,
        408 | 504 => Code::DeadlineExceeded,
        400..500 => Code::InvalidArgument,
        500..600 => Code::Internal,
        _ => return None,
    })
}
