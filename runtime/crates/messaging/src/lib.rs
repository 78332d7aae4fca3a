//! Consumers of any broker's messages.
//!
//! This crate is a part of `bosun-runtime`, which is the package to depend on: only what that
//! package re-exports is stable. This crate may depend on `bosun-telemetry` and the crates that
//! `bosun-telemetry` depends on.

#![cfg_attr(test, allow(clippy::disallowed_methods))]

mod backoff;
mod consumer;
mod executor;
mod message;
mod process;
mod spec;
mod subscription;

use bosun_context::trace::inject_current;
use bosun_context::{REQUEST_ID, with_current};
use http::HeaderMap;

pub use self::consumer::Consumer;
pub use self::executor::Executor;
pub use self::message::Message;
pub use self::spec::ConsumerSpec;

/// Calls `set` with each header that an outgoing message needs to continue the current trace,
/// sampled or not: `traceparent`, `tracestate`, `baggage` and `x-request-id`.
///
/// This works wherever [`request_id`](bosun_context::request_id) is known, and inside any recorded
/// span.
///
/// ```
/// let mut headers = std::collections::HashMap::new();
/// bosun::messaging::inject(|name, value| headers.insert(name.to_owned(), value.to_owned()));
/// ```
pub fn inject<T>(mut set: impl FnMut(&str, &str) -> T) {
    let mut headers = HeaderMap::new();
    inject_current(
        bosun_context::current().get().map(|one| &**one),
        &mut headers,
    );
    headers.extend(with_current(|request| (REQUEST_ID, request.id.to_header())));
    for (name, value) in &headers {
        if let Ok(value) = value.to_str() {
            set(name.as_str(), value);
        }
    }
}

#[cfg(test)]
mod tests;
