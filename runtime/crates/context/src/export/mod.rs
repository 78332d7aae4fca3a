//! Log lines and spans on their way out: encoded where they arise, and queued as bytes.
//!
//! The SDK builds each span twice as a tree of owned values before it encodes it, which costs
//! several times what a small request does.

mod attributes;
pub mod protobuf;
mod queue;
pub mod scoped;

pub use self::attributes::{AttributeLimits, AttributeSink, Attributes};
pub use self::queue::{Amount, Queue};
