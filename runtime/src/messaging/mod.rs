//! Consumes messages from any broker, and passes the trace on to them.
//!
//! Implement [`Message`] for the broker client's message, and give
//! [`App::consume`](crate::App::consume) a way to subscribe and a handler.
//!
//! ```no_run
//! use std::{process::ExitCode, sync::Arc, time::Duration};
//!
//! use bosun::messaging::{ConsumerSpec, Message};
//! use bosun::{Error, Result};
//! # struct Delivery;
//! # impl Delivery { async fn confirm(&self) -> Result<()> { Ok(()) } }
//! # impl Delivery { async fn requeue(&self) -> Result<()> { Ok(()) } }
//! # impl Delivery { async fn dead_letter(&self, _: &Error) -> Result<()> { Ok(()) } }
//! # impl Delivery { fn deliveries(&self) -> u64 { 1 } }
//! # impl Delivery { fn property(&self, _: &str) -> Option<&[u8]> { None } }
//! # async fn subscribe() -> Result<futures_util::stream::Pending<Result<Order>>> { Ok(futures_util::stream::pending()) }
//! # async fn ship(_: Arc<Order>) -> Result<()> { Ok(()) }
//!
//! struct Order(Delivery);
//!
//! impl Message for Order {
//!     fn header(&self, name: &str) -> Option<&[u8]> {
//!         self.0.property(name)
//!     }
//!
//!     async fn ack(&self) -> Result<()> {
//!         self.0.confirm().await
//!     }
//!
//!     async fn nack(&self, error: &Error) -> Result<()> {
//!         // A broker may drop a message that it has delivered too often: RabbitMQ's quorum queues
//!         // do after 20 deliveries. So pause between attempts, and give up before it does.
//!         let deliveries = self.0.deliveries();
//!         if deliveries >= 8 {
//!             return self.0.dead_letter(error).await;
//!         }
//!         tokio::time::sleep(Duration::from_secs(deliveries)).await; // A `nack` has 10 s.
//!         self.0.requeue().await
//!     }
//! }
//!
//! fn main() -> ExitCode {
//!     bosun::service!().run(async |app, (): ()| {
//!         app.consume(ConsumerSpec::new("rabbitmq", "orders"), subscribe, ship);
//!         Ok(())
//!     })
//! }
//! ```

mod backoff;
mod consumer;
mod executor;
mod message;
mod process;
mod spec;
mod subscription;

use http::HeaderMap;

pub(crate) use self::consumer::Consumer;
pub(crate) use self::executor::Executor;
pub use self::message::Message;
pub use self::spec::ConsumerSpec;
use crate::context::trace::inject_current;
use crate::context::{self, REQUEST_ID, with_current};

/// Calls `set` with each header that an outgoing message needs to continue the current trace,
/// sampled or not: `traceparent`, `tracestate`, `baggage` and `x-request-id`.
///
/// It works where [`request_id`](crate::request_id) is known, and inside any recorded span.
///
/// ```
/// let mut headers = std::collections::HashMap::new();
/// bosun::messaging::inject(|name, value| headers.insert(name.to_owned(), value.to_owned()));
/// ```
pub fn inject<T>(mut set: impl FnMut(&str, &str) -> T) {
    let mut headers = HeaderMap::new();
    inject_current(context::current().get().map(|one| &**one), &mut headers);
    headers.extend(with_current(|request| (REQUEST_ID, request.id.to_header())));
    for (name, value) in &headers {
        if let Ok(value) = value.to_str() {
            set(name.as_str(), value);
        }
    }
}

#[cfg(test)]
mod tests;
