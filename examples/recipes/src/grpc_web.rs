//! Lets a browser call the gRPC services.

use axum::http::{HeaderName, HeaderValue, Method};
use tonic_web::GrpcWebLayer;
use tower_http::cors::{AllowHeaders, CorsLayer};

use crate::greeter;

#[derive(serde::Deserialize)]
pub struct Settings {
    origin: String,
}

pub async fn setup(app: &mut bosun::App, settings: Settings) -> bosun::Result<()> {
    let cors = CorsLayer::new()
        .allow_origin([HeaderValue::try_from(settings.origin)?])
        .allow_methods([Method::POST])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers(["grpc-status", "grpc-message"].map(HeaderName::from_static));
    app.grpc(greeter::server("Hello".into()));
    app.grpc_layer((cors, GrpcWebLayer::new()));
    Ok(())
}
