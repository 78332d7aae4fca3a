//! What decoding a protobuf message will take, found before it is decoded.
//!
//! Two bytes on the wire can become a struct of hundreds, so a message's length does not bound its
//! memory. A [`Scanner`] reads the message as it arrives, by the [`Shapes`] of its contract, and
//! gives its [`Weight`].

mod deframer;
mod descriptors;
mod scanner;
mod shapes;
mod weight;

pub(crate) use self::deframer::{Deframer, PREFIX};
pub(crate) use self::descriptors::{has_rules, within};
pub(crate) use self::scanner::Scanner;
pub(crate) use self::shapes::{ShapeId, Shapes};
pub(crate) use self::weight::Weight;
