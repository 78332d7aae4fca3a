//! Serves gRPC methods as JSON over HTTP, by their `google.api.http` rules.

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

pub(crate) use self::binding::Binding;
pub(crate) use self::openapi::describe;
pub(crate) use self::request::to_grpc;
pub(crate) use self::response::from_grpc;
pub(crate) use self::table::Table;
