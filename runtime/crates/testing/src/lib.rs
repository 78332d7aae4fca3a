//! Servers for a service's tests: PostgreSQL and an OpenID Connect issuer.
//!
//! This crate is a part of `bosun-runtime`, which is the package to depend on: only what that
//! package re-exports is stable. This crate may depend on `bosun-telemetry` and the crates below
//! that.

#[cfg(feature = "auth")]
mod issuer;
mod postgres;

#[cfg(feature = "auth")]
pub use self::issuer::Issuer;
pub use self::postgres::Postgres;
