//! HTTP/1, HTTP/2 and gRPC on one connection.
//!
//! From the socket up, a request passes through [`http1`] or [`http2`], [`dispatch`], and
//! [`response_future`] around the handler. All of it runs on the connection's reactor.
//!
//! This crate is a part of `bosun-runtime`, which is the package to depend on: only what that
//! package re-exports is stable. This crate may depend on `bosun-telemetry`, `bosun-decoding` and
//! the crates below those.

#![cfg_attr(test, allow(clippy::disallowed_methods))]

#[cfg(feature = "auth")]
mod access;
mod api;
mod connection;
mod dispatch;
mod failure;
#[cfg_attr(not(feature = "grpc"), path = "grpc/disabled.rs")]
mod grpc;
mod handler;
mod health_path;
mod host;
mod http1;
mod http2;
mod in_flight;
mod inbox;
mod known_headers;
mod protocol;
mod request_body;
mod request_guard;
mod request_log;
mod response_body;
mod response_future;
mod route_lookup;
mod routes;
mod server;
#[cfg(feature = "rest")]
mod transcode;
pub mod ws;

pub use self::api::ApiOptions;
#[cfg(feature = "grpc")]
pub use self::grpc::GrpcService;
pub use self::grpc::{GrpcRoutes, TlsSocket};
pub use self::host::check as check_host;
pub(crate) use self::http1::Http1Io;
pub use self::protocol::ALPN;
pub use self::server::Server;
