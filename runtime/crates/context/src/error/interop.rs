//! `?` from an [`Error`] into other error types.
//!
//! `Error` takes any standard error by `?`, so it cannot be one itself.

use std::error::Error as StdError;

use axum::BoxError;

use super::Error;

/// An [`Error`] as a standard error. A later `?` turns it back into an `Error`.
///
/// The `Error` is kept in the source, because anyhow hides the type of its outermost error.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.0)]
struct Boxed(#[source] Carried);

#[derive(Debug, thiserror::Error)]
#[error("status {}", .0.status().as_u16())]
pub(super) struct Carried(Error);

impl Carried {
    /// A copy of the error without its cause.
    pub(super) fn for_the_client(&self) -> Error {
        let Error(own) = &self.0;
        let mut copy = Error::with_code(own.code, own.message.clone());
        copy.0.details = own.details.clone();
        copy
    }
}

impl Error {
    /// As a `Box<dyn Error + Send + Sync>`, for `map_err`. Rust's rule on overlapping
    /// implementations lets `?` convert from that type or into it, but not both.
    pub fn into_boxed(self) -> BoxError {
        Box::new(Boxed(Carried(self)))
    }
}

impl From<Error> for Box<dyn StdError> {
    fn from(error: Error) -> Self {
        Box::new(Boxed(Carried(error)))
    }
}

impl From<Error> for anyhow::Error {
    fn from(error: Error) -> Self {
        Self::new(Boxed(Carried(error)))
    }
}
