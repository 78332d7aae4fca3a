//! A request's body: how long it may pause, how much memory it may take, and what becomes of it if
//! nobody reads it.
//!
//! A [`RawBody`] yields the protocol's frames. A [`BodyReader`] adds the waits for the peer and for
//! memory. [`HttpBody`], like the gRPC server's body type, tracks how much the handler is holding.

mod gather;
mod http;
mod reader;
mod source;

pub use self::http::HttpBody;
pub use self::reader::{BodyReader, ReadError, ReadTimeout};
pub(super) use self::source::RawBody;
