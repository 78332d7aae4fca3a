//! An [sqlx] pool that takes part in readiness and shutdown, and migrations.
//!
//! ```no_run
//! #[derive(serde::Deserialize)]
//! struct Settings {
//!     database_url: bosun::Secret,
//! }
//!
//! async fn setup(app: &mut bosun::App, settings: Settings) -> bosun::Result<()> {
//!     let database: sqlx::PgPool = bosun::postgres::pool(app, &settings.database_url)?;
//!     Ok(())
//! }
//! ```

#[cfg(test)]
mod tests;

use std::sync::Arc;

use bosun_config::Secret;
use bosun_context::error::Result;
use bosun_postgres::default_limits;
pub use bosun_postgres::{connect, migrate};
use sqlx::PgPool;
use sqlx::postgres::PgPoolOptions;
use tokio::sync::Mutex;

use crate::app::App;

/// A pool of up to 10 connections, for which a query waits up to 5 s before it fails with 503 or
/// `UNAVAILABLE`.
///
/// It connects on first use and closes after the drain. While the database cannot be reached, the
/// service is unready but stays up. It works behind PgBouncer, and follows a failover.
///
/// This fails only if the URL is bad. It blocks for up to 2 s, to look for a pooler.
pub fn pool(app: &mut App, url: &Secret) -> Result<PgPool> {
    pool_with(app, url, default_limits())
}

/// Like [`pool`], with other limits.
pub fn pool_with(app: &mut App, url: &Secret, options: PgPoolOptions) -> Result<PgPool> {
    let (pool, monitor) = bosun_postgres::open(url, options)?;
    let monitor = Arc::new(Mutex::new(monitor));
    let checking = Arc::clone(&monitor);
    app.readiness("postgres", move || {
        let monitor = Arc::clone(&checking);
        async move { monitor.lock().await.check().await }
    });
    let closing = pool.clone();
    app.on_shutdown("postgres", async move {
        closing.close().await;
        drop(monitor); // With it goes the relay.
        Ok(())
    });
    Ok(pool)
}
