//! The greeter on Bosun.

use std::process::ExitCode;

use crate::greeter;

#[derive(serde::Deserialize)]
pub struct Settings {
    greeting: String,
}

pub fn main() -> ExitCode {
    service().run(setup)
}

pub fn service() -> bosun::Service {
    bosun::service!().alias("greeting", "GREETING")
}

pub async fn setup(app: &mut bosun::App, settings: Settings) -> bosun::Result<()> {
    app.http(greeter::routes(settings.greeting.clone()));
    app.grpc(greeter::server(settings.greeting));
    Ok(())
}
