//! For a service's tests: a PostgreSQL server, an OpenID Connect issuer, and separate metrics for
//! each service in the test process.
//!
//! This crate is a part of `bosun-runtime`, which is the package to depend on: only what that
//! package re-exports is stable. This crate may depend on `bosun-telemetry` and the crates below
//! that.

#[cfg(feature = "auth")]
mod issuer;
mod metrics;
mod postgres;

#[cfg(feature = "auth")]
pub use self::issuer::Issuer;
pub use self::metrics::init_telemetry;
pub use self::postgres::Postgres;
