//! Lets one other site's pages call the routes.

use axum::http::{HeaderName, HeaderValue, Method, header};
use tower_http::cors::CorsLayer;

use crate::greeter;

#[derive(serde::Deserialize)]
pub struct Settings {
    origin: String,
}

pub async fn setup(app: &mut bosun::App, settings: Settings) -> bosun::Result<()> {
    let cors = CorsLayer::new()
        .allow_origin([HeaderValue::try_from(settings.origin)?])
        .allow_methods([Method::GET, Method::POST])
        .allow_headers([header::AUTHORIZATION, header::CONTENT_TYPE])
        .expose_headers([HeaderName::from_static("x-request-id")]);
    app.http(greeter::routes("Hello".into()).layer(cors));
    Ok(())
}
