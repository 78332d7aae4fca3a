//! `lab` inside the test's own process, for tests that add handlers or hold them at a gate.

use axum::Router;
use bosun::{
    App,
    testing::{self, TestService},
};

use super::process::Vars;

/// Starts `lab`, with whatever `extend` adds.
pub(crate) async fn start(
    vars: Vars<'_>,
    extend: impl FnOnce(&mut App) + Send + 'static,
) -> TestService {
    let setup = async |app: &mut App, (): ()| {
        extend(app);
        lab::setup(app, ()).await
    };
    let started = testing::start_with(lab::service(), vars.iter().copied(), setup);
    started.await.unwrap()
}

/// Starts `lab`, with `routes` added.
pub(crate) async fn serve(vars: Vars<'_>, routes: Router) -> TestService {
    start(vars, |app| {
        app.http(routes);
    })
    .await
}

/// The status of `path` on the admin port.
pub(crate) async fn probe(service: &TestService, path: &str) -> u16 {
    let response = service.http().get(service.admin_url(path)).send().await;
    response.unwrap().status().as_u16()
}
