//! Serves a protocol of the service's own on the engine's connections.
//!
//! This crate is a part of `bosun-runtime`, which is the package to depend on: only what that
//! package re-exports is stable. This crate may depend on `bosun-context` and the crates that
//! `bosun-context` depends on.

mod connection;
mod flags;
mod framed;
mod metered;
mod protocol;

pub use self::connection::Connection;
pub use self::framed::Framed;
pub use self::protocol::{ConnectionHandler, TcpProtocol};
