//! Publishes the OpenAPI document that [utoipa] derives from a service's handlers.
//!
//! [utoipa]: https://docs.rs/utoipa

pub use bosun_openapi::publish;
