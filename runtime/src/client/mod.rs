//! Calls to other services, over gRPC and HTTP.
//!
//! Both clients connect lazily, pass on the current request's deadline, id and trace, record a
//! span and a duration for each call, and stop calling an upstream that keeps failing. They retry
//! only calls that are marked as safe to repeat. Make one in the service's set-up, and clone it:
//! each reactor opens connections of its own, and all share the addresses and the breaker.
//!
//! ```
//! use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
//!
//! # async fn example() -> bosun::Result<()> {
//! let mut catalog = HealthClient::new(bosun::client::grpc("catalog:7070")?);
//! catalog.check(bosun::client::safe(HealthCheckRequest::default())).await?;
//!
//! let payments = bosun::client::http("payments:8080")?;
//! let receipt = payments.post("/charges").json(&[12, 50]).send().await?.text().await?;
//! # Ok(())
//! # }
//! ```

mod attempt;
mod balance;
mod breaker;
mod call;
mod caller;
mod failure;
mod grpc;
mod held;
mod http;
mod limits;
mod metrics;
mod per_runtime;
mod refreshed;
mod retry;
mod state;
mod target;
#[cfg(test)]
mod tests;
mod tls;
mod upstream;

pub use self::breaker::Breaker;
pub(crate) use self::caller::Caller;
pub use self::grpc::Channel;
pub use self::http::{AcceptRedirect, Http, IntoPath};
pub use self::retry::{SafeToRetry, safe};
pub use self::upstream::Upstream;

/// A channel for a generated tonic client, to an address such as `catalog:7070`.
///
/// It fails only if the address is malformed. [`Upstream`] has the options.
pub fn grpc(address: impl AsRef<str>) -> crate::Result<Channel> {
    Upstream::new(address).grpc()
}

/// An HTTP client for an address such as `payments:8080` or `https://api.example.com/v2`.
///
/// It fails only if the address is malformed. [`Upstream`] has the options.
pub fn http(address: impl AsRef<str>) -> crate::Result<Http> {
    Upstream::new(address).http()
}
