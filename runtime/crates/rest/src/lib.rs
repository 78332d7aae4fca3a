//! Serves gRPC methods as JSON over HTTP, by their `google.api.http` rules. [`install`] adds the
//! filter that sends a matching request to its method.
//!
//! This crate is a part of `bosun-runtime`, which is the package to depend on: only what that
//! package re-exports is stable. This crate may depend on `bosun-grpc` and the crates below that.

mod binding;
mod fields;
mod numbers;
mod openapi;
mod request;
mod response;
mod route;
mod schema;
mod survey;
mod table;
mod template;
mod transcode;

pub use self::transcode::install;
