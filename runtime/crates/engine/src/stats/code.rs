//! gRPC's status codes. Calls are counted by code, and the codes classify errors over HTTP too.

/// As `tonic::Code`, with the same numbers, for the crates that do without tonic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Code {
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

impl Code {
    /// The code with this number, or with the number of this `tonic::Code`.
    pub fn of(number: impl Into<i32>) -> Self {
        use Code::*;
        const ALL: [Code; 17] = [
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
        ];
        let index = usize::try_from(number.into()).ok();
        *index.and_then(|index| ALL.get(index)).unwrap_or(&Unknown)
    }

    /// The same code as a `tonic::Code`.
    pub fn convert<T: From<i32>>(self) -> T {
        T::from(self as i32)
    }
}
