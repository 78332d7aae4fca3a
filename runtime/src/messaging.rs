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

pub use bosun_messaging::{ConsumerSpec, Message, inject};
