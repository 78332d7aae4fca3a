//! Calls that fail on this side, with no answer from the upstream.

use std::sync::Arc;

use axum::BoxError;
use tonic::{Code, Status};

use super::target::Target;

#[derive(Debug, thiserror::Error)]
pub(super) enum CallFailure {
    #[error("it keeps failing, so its breaker is open")]
    BreakerOpen,
    #[error("the call ran out of time")]
    Timeout,
    #[error("{0}")]
    Unreachable(String),
    #[error("the connection failed")]
    Broken(#[source] BoxError),
}

impl CallFailure {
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

    /// Names no address, since `?` in a tonic method sends a status on as it is.
    pub(super) fn message(&self) -> &'static str {
        match self {
            Self::BreakerOpen => "an upstream keeps failing, so its breaker is open",
            Self::Timeout => "a call to an upstream ran out of time",
            Self::Unreachable(_) => "an upstream cannot be reached",
            Self::Broken(_) => "the connection to an upstream failed",
        }
    }

    /// The address and the cause are in the status's source, which is never sent.
    pub(super) fn into_status(self, target: &Target) -> Status {
        #[derive(Debug, thiserror::Error)]
        #[error("calling {0}")]
        struct Calling(String, #[source] CallFailure);

        let mut status = Status::new(self.code(), self.message());
        status.set_source(Arc::new(Calling(target.to_string(), self)));
        status
    }
}
