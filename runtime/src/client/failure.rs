//! Calls that fail on this side, with no answer from the upstream.

use std::sync::Arc;

use axum::BoxError;
use tonic::{Code, Status};

use super::target::Target;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("it keeps failing, so its breaker is open")]
    BreakerOpen,
    #[error("the call ran out of time")]
    Timeout,
    #[error("{0}")]
    Unreachable(String),
    #[error("the connection failed")]
    Broken(#[source] BoxError),
}

impl Failure {
    /// Its `error.type`.
    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::BreakerOpen => "breaker_open",
            Self::Timeout => "timeout",
            Self::Unreachable(_) => "unreachable",
            Self::Broken(_) => "connection_failed",
        }
    }

    pub(super) fn code(&self) -> Code {
        match self {
            Self::Timeout => Code::DeadlineExceeded,
            _ => Code::Unavailable,
        }
    }

    /// The status has a source, which keeps `Error::relay` from showing clients the address.
    pub(super) fn into_status(self, target: &Target) -> Status {
        let mut status = Status::new(self.code(), format!("calling {target}: {self}"));
        status.set_source(Arc::new(self));
        status
    }
}
