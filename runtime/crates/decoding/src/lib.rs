//! Estimates the memory that a protobuf message will take, before the message is decoded.
//!
//! Two bytes on the wire can become a struct of hundreds of bytes, so a message's length does not
//! bound its memory. A [`Scanner`] reads the message as it arrives, by the [`Shapes`] of its
//! contract, and gives its [`Weight`]. A [`Deframer`] finds the messages in a gRPC stream.
//!
//! This crate is a part of `bosun-runtime`, which is the package to depend on: only what that
//! package re-exports is stable. This crate may depend on no other crate of Bosun's.

mod deframer;
mod descriptors;
mod scanner;
mod shapes;
mod weight;

pub use self::deframer::{Deframer, PREFIX};
pub use self::descriptors::{has_rules, within};
pub use self::scanner::Scanner;
pub use self::shapes::{ShapeId, Shapes};
pub use self::weight::Weight;
