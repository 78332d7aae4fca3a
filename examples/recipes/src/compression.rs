//! Compresses responses for clients that accept it.

use tower_http::{CompressionLevel, compression::CompressionLayer};

use crate::greeter;

pub async fn setup(app: &mut bosun::App, (): ()) -> bosun::Result<()> {
    let compression = CompressionLayer::new().quality(CompressionLevel::Fastest);
    app.http(greeter::routes("Hello! ".repeat(1000)).layer(compression));
    Ok(())
}
