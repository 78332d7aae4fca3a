//! Publishes the OpenAPI document that [utoipa] derives from a service's handlers.

pub use bosun_openapi::publish;
