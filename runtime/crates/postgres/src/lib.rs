//! An sqlx pool that follows failovers and works behind a pooler, and migrations.
//!
//! This crate is a part of `bosun-runtime`, which is the package to depend on: only what that
//! package re-exports is stable. This crate may depend on `bosun-context` and the crates below
//! that.

#![cfg_attr(test, allow(clippy::disallowed_methods))]

mod errors;
mod migrations;
mod monitor;
mod parameters;
mod relay;
mod route;
mod url;

use std::time::Duration;

use bosun_config::Secret;
use bosun_context::error::{Error, Result};
use bosun_engine::single_threaded;
use sqlx::PgPool;
use sqlx::postgres::PgPoolOptions;
use tokio::sync::Mutex;
use tokio::time::timeout;

pub use self::migrations::migrate;
pub use self::monitor::Monitor;
use self::route::DatabaseRoute;
use self::url::DatabaseUrl;

const DETECT_TIMEOUT: Duration = Duration::from_secs(2);

/// The same pool for a command, such as a cron job's. This fails if the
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

pub fn default_limits() -> PgPoolOptions {
    PgPoolOptions::new()
        .max_connections(10)
        .acquire_timeout(Duration::from_secs(5))
}

/// A pool that connects on first use, and the readiness check that keeps the pool on its route.
pub fn open(url: &Secret, options: PgPoolOptions) -> Result<(PgPool, Monitor)> {
    let mut route = detect(DatabaseRoute::new(DatabaseUrl::parse(url)?))?;
    let pool = options.connect_lazy_with(route.options()?);
    Ok((pool.clone(), Monitor::new(route, pool)))
}

/// Tries to learn the route before the set-up can use the pool. The readiness check reports a
/// failure, and tries again.
fn detect(mut route: DatabaseRoute) -> Result<DatabaseRoute> {
    let detecting = bosun_engine::os::thread::spawn("postgres", move || {
        let runtime = single_threaded().build()?;
        let _ = runtime.block_on(async { timeout(DETECT_TIMEOUT, route.detect()).await });
        runtime.shutdown_background(); // A lookup may still be blocked.
        Ok(route)
    })?;
    detecting.join().map_err(|_| Error::opaque())?
}
