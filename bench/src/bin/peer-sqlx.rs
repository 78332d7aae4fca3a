//! Stock axum with sqlx's pool as it comes, which has 10 connections, and the routes of `rows`.

#[path = "../../../examples/rows/src/routes.rs"]
mod routes;

use std::env;
use std::error::Error;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use sqlx::PgPool as Pool;

type Result<T, E = Failure> = std::result::Result<T, E>;

struct Failure(sqlx::Error);

impl From<sqlx::Error> for Failure {
    fn from(error: sqlx::Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (StatusCode::INTERNAL_SERVER_ERROR, self.0.to_string()).into_response()
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    peers::runtime()?.block_on(async {
        let app = routes::all(Pool::connect(&env::var("DATABASE_URL")?).await?);
        // It fails only for a connection that is gone already.
        let listener = peers::listen()?.tap_io(|socket| drop(socket.set_nodelay(true)));
        Ok(axum::serve(listener, app.into_make_service()).await?)
    })
}
