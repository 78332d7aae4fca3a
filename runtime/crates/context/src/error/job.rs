//! Why a pool job gave no result.

use axum::response::{IntoResponse, Response};

use super::Error;

/// Why [`Pool::run`](crate::Pool::run) gave no result.
///
/// `?` turns it into the right [`Error`] or gRPC status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum JobError {
    /// The queue is full, or the job would have waited too long. It did not run. 503 with
    /// `Retry-After`, or `UNAVAILABLE`.
    #[error("the pool is overloaded")]
    Overloaded,
    /// The request's deadline passed first. The job did not run. 504, or `DEADLINE_EXCEEDED`.
    #[error("the deadline passed before the job could start")]
    Expired,
    /// The service has stopped. The job did not run. 503, or `UNAVAILABLE`.
    #[error("the pool has stopped")]
    Stopped,
    /// The job panicked, which is in the log. 500, or `INTERNAL`.
    #[error("the job panicked")]
    Panicked,
}

impl JobError {
    /// The errors carry no cause: refusals are counted, and logging each would add to the overload.
    pub(super) fn to_error(self) -> Error {
        match self {
            Self::Overloaded => Error::overloaded(),
            Self::Expired => Error::timed_out(),
            Self::Stopped => Error::shutting_down(),
            Self::Panicked => Error::opaque(),
        }
    }
}

#[cfg(feature = "grpc")]
impl From<JobError> for tonic::Status {
    fn from(error: JobError) -> Self {
        error.to_error().into()
    }
}

impl IntoResponse for JobError {
    fn into_response(self) -> Response {
        self.to_error().into_response()
    }
}
