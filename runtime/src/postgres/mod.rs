//! A pool for [sqlx]'s queries that takes part in readiness and shutdown, and migrations.
//!
//! ```no_run
//! #[derive(serde::Deserialize)]
//! struct Settings {
//!     database_url: bosun::Secret,
//! }
//!
//! async fn setup(app: &mut bosun::App, settings: Settings) -> bosun::Result<()> {
//!     let database = bosun::postgres::pool(app, &settings.database_url)?;
//!     sqlx::query("SELECT 1").execute(&database).await?;
//!     Ok(())
//! }
//! ```

#[cfg(feature = "testing")]
pub(crate) mod test_database;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use bosun_config::Secret;
use bosun_context::error::Result;
use bosun_postgres::default_limits;
pub use bosun_postgres::{Connection, Pool, PoolConnection, Transaction, connect, migrate};
use sqlx::postgres::PgPoolOptions;
use tokio::sync::Mutex;

use crate::app::App;

/// The settings of a command that needs nothing but the database, such as `migrate`.
///
/// The service's other settings may then be missing.
#[derive(Debug, serde::Deserialize)]
#[non_exhaustive]
pub struct Settings {
    /// From `APP_DATABASE_URL`, or from an [alias](crate::Service::alias) of `database_url`.
    pub database_url: Secret,
}

/// A pool of up to 10 connections, for which a query waits up to 5 s before it fails with 503 or
/// `UNAVAILABLE`.
///
/// It connects on first use and closes after the drain. While the database cannot be reached, the
/// service is unready but stays up. It works behind PgBouncer, and follows a failover.
///
/// This fails only if the URL is bad.
pub fn pool(app: &mut App, url: &Secret) -> Result<Pool> {
    pool_with(app, url, default_limits())
}

/// Like [`pool`], with other limits.
///
/// Of the options' hooks, only `after_connect` runs. `before_acquire` and `after_release` do not,
/// so keep a request's settings inside a transaction, with `SET LOCAL`.
pub fn pool_with(app: &mut App, url: &Secret, options: PgPoolOptions) -> Result<Pool> {
    let (pool, monitor) = bosun_postgres::open(url, options)?;
    let monitor = Arc::new(Mutex::new(monitor));
    app.readiness("postgres", move || {
        let monitor = Arc::clone(&monitor);
        async move { monitor.lock().await.check().await }
    });
    let closing = pool.clone();
    app.on_shutdown("postgres", async move {
        closing.close().await;
        Ok(())
    });
    Ok(pool)
}
