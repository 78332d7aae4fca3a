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

mod migrations;
mod monitor;
mod parameters;
mod relay;
mod route;
#[cfg(test)]
mod tests;
mod url;

use std::sync::Arc;
use std::time::Duration;

use sqlx::PgPool;
use sqlx::postgres::PgPoolOptions;
use tokio::sync::Mutex;
use tokio::time::timeout;

pub use self::migrations::migrate;
use self::monitor::Monitor;
use self::route::DatabaseRoute;
use self::url::DatabaseUrl;
use crate::app::App;
use crate::config::Secret;
use crate::engine::single_threaded;
use crate::error::{Error, Result};

const DETECT_TIMEOUT: Duration = Duration::from_secs(2);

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

/// The same pool for a [command](crate::Service::command), such as a cron job's. This fails if the
/// database cannot be reached.
pub async fn connect(url: &Secret) -> Result<PgPool> {
    let mut route = DatabaseRoute::new(DatabaseUrl::parse(url)?);
    route.detect().await?;
    let options = route.options()?;
    // The pool owns its callbacks, and so the route's relay lasts as long as it does.
    let route = Mutex::new(route);
    let limits = default_limits().after_connect(move |_, _| {
        let _kept = &route;
        Box::pin(async { Ok(()) })
    });
    Ok(limits.connect_lazy_with(options))
}

fn default_limits() -> PgPoolOptions {
    PgPoolOptions::new()
        .max_connections(10)
        .acquire_timeout(Duration::from_secs(5))
}

/// Like [`pool`], with other limits.
pub fn pool_with(app: &mut App, url: &Secret, options: PgPoolOptions) -> Result<PgPool> {
    let mut route = detect(DatabaseRoute::new(DatabaseUrl::parse(url)?))?;
    let pool = options.connect_lazy_with(route.options()?);

    let monitor = Arc::new(Mutex::new(Monitor::new(route, pool.clone())));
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

/// Tries to learn the route before the set-up can use the pool. The readiness check reports a
/// failure, and tries again.
fn detect(mut route: DatabaseRoute) -> Result<DatabaseRoute> {
    let detecting = crate::os::thread::spawn("postgres", move || {
        let runtime = single_threaded().build()?;
        let _ = runtime.block_on(async { timeout(DETECT_TIMEOUT, route.detect()).await });
        runtime.shutdown_background(); // A lookup may still be blocked.
        Ok(route)
    })?;
    detecting.join().map_err(|_| Error::opaque())?
}
