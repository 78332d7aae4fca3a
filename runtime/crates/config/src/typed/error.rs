//! Why one attempt at deserializing stopped. serde's stock messages quote the value; these do not.

use std::fmt::Display;

use serde::de::{Expected, Unexpected};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0} is missing")]
    Missing(&'static str),
    /// In Bosun's words, which never hold the value.
    #[error("{0}")]
    Invalid(String),
    /// In the words of the setting's own type, which may.
    #[error("{0}")]
    Custom(String),
    /// The fault is noted, and another attempt will get further.
    #[error("a setting is not valid")]
    Retry,
}

impl Error {
    pub(super) fn invalid(advice: &str) -> Self {
        Self::Invalid(advice.into())
    }
}

impl serde::de::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self::Custom(message.to_string())
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::Invalid(format!("has the wrong type; expected {expected}"))
    }

    fn invalid_value(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::Invalid(format!("is not valid; expected {expected}"))
    }

    fn unknown_variant(_: &str, expected: &'static [&'static str]) -> Self {
        Self::Invalid(format!("use one of {}", expected.join(", ")))
    }

    fn missing_field(field: &'static str) -> Self {
        Self::Missing(field)
    }
}
