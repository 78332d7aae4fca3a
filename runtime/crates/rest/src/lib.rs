//! Serves gRPC methods as JSON over HTTP, by their `google.api.http` rules.
//!
//! This crate is a part of `bosun-runtime`, which is the package to depend on: only what that
//! package re-exports is stable. This crate may depend on `bosun-openapi` and the crates below
//! that.

mod binding;
mod fields;
mod numbers;
mod openapi;
mod request;
mod response;
mod schema;
mod survey;
mod table;
mod template;

pub use self::binding::Binding;
pub use self::openapi::describe;
pub use self::request::to_grpc;
pub use self::response::from_grpc;
pub use self::table::Table;
