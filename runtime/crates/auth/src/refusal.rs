//! Why a request may not pass, as RFC 6750 says it. No text here comes from the token.

use bosun_context::error::Error;
use http::HeaderValue;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Refusal {
    NoToken,
    Invalid(&'static str),
    /// The token's key may be newer than the keys that have been fetched.
    UnknownKey,
    /// The issuer has never answered, or has no key that can be used.
    NoKeys,
    /// The token lacks a scope. Holds every scope that is needed.
    Scopes(String),
}

impl Refusal {
    pub(crate) fn into_error(self) -> Error {
        let (error, challenge) = match self {
            Self::NoKeys => return Error::unavailable("no key of the issuer's is known"),
            Self::UnknownKey => return Self::Invalid("the issuer has no such key").into_error(),
            Self::NoToken => (
                Error::unauthenticated("this needs a bearer token"),
                "Bearer".to_owned(),
            ),
            Self::Invalid(why) => (
                Error::unauthenticated(format!("the token is not valid: {why}")),
                format!(r#"Bearer error="invalid_token", error_description="{why}""#),
            ),
            Self::Scopes(scopes) => (
                Error::forbidden(format!("this needs a token with the scopes: {scopes}")),
                format!(r#"Bearer error="insufficient_scope", scope="{scopes}""#),
            ),
        };
        let challenge = HeaderValue::try_from(challenge);
        error.with_challenge(challenge.expect("reasons and scopes are printable ASCII"))
    }
}
