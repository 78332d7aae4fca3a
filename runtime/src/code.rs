//! gRPC's status codes, which also classify [`Error`](crate::Error)s over HTTP.

#[cfg(feature = "grpc")]
pub(crate) use tonic::Code;

/// As `tonic::Code`, for a build without tonic.
#[cfg(not(feature = "grpc"))]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Code {
    Ok,
    Cancelled,
    Unknown,
    InvalidArgument,
    DeadlineExceeded,
    NotFound,
    AlreadyExists,
    PermissionDenied,
    ResourceExhausted,
    FailedPrecondition,
    Aborted,
    OutOfRange,
    Unimplemented,
    Internal,
    Unavailable,
    DataLoss,
    Unauthenticated,
}
