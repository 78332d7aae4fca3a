//! Bearer tokens from an OpenID Connect issuer.
//!
//! This crate is a part of `bosun-runtime`, which is the package to depend on: only what that
//! package re-exports is stable. This crate may depend on `bosun-http` and the crates below that.

#![cfg_attr(test, allow(clippy::disallowed_methods))]

mod claims;
mod issuer;
mod keys;
mod refusal;
mod rules;
mod target;
mod token;

pub use self::claims::Claims;
pub use self::issuer::Issuer;
pub use self::refusal::Refusal;
pub use self::rules::{Access, Requirement, Rules};
pub use self::target::{Resource, Target};
pub use self::token::Verifier;
