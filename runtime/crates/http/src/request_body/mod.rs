//! A request's body: how long it may pause, how much memory it may take, and what becomes of it if
//! nobody reads it.
//!
//! A [`Source`] yields the protocol's frames. A [`BodyReader`] adds the waits for the peer and for
//! memory. [`HttpBody`] and [`GrpcBody`] know how much of it the handler is holding.

#[cfg(feature = "grpc")]
mod decompress;
mod gather;
#[cfg(feature = "grpc")]
mod grpc;
mod http;
mod reader;
mod source;

#[cfg(feature = "grpc")]
pub(super) use self::grpc::GrpcBody;
pub(super) use self::http::HttpBody;
use self::reader::BodyReader;
pub(super) use self::source::Source;
