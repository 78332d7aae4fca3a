//! A request's body: how long it may pause, how much memory it may take, and what becomes of it if
//! nobody reads it.
//!
//! A [`RawBody`] yields the protocol's frames. A [`BodyReader`] adds the waits for the peer and for
//! memory. [`HttpBody`], like the gRPC server's body type, tracks how much the handler is holding.

mod gather;
mod http;
mod raw;
mod reader;

pub use self::http::HttpBody;
pub(super) use self::raw::RawBody;
pub use self::reader::{BodyReader, ReadError, ReadTimeout};
