//! The handle that users hold.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bosun_config::Secret;
use bosun_context::error::{Error, Result};
use sqlx::postgres::PgPoolOptions;
use sqlx::{PgPool, SqlSafeStr, SqlStr};
use tokio::sync::OnceCell;

use crate::connection::{self, Connection, Holder, PoolConnection, Transaction};
use crate::errors::{cannot_connect, unfit_for_plain_sqlx};
use crate::lender::Lender;
use crate::metrics::Databases;
use crate::monitor::Monitor;
use crate::observer::Observer;
use crate::query::{Query, Sink};
use crate::route::Route;
use crate::server::Server;
use crate::url::DatabaseUrl;

/// A pool of connections to PostgreSQL, which is cheap to clone. `&Pool` is an sqlx `Executor`.
///
/// Dropping a query's future stops the query on the server.
#[derive(Clone)]
pub struct Pool(Arc<Parts>);

struct Parts {
    lender: Arc<Lender>,
    observer: Arc<Observer>,
    plain: OnceCell<PgPool>,
}

pub fn default_limits() -> PgPoolOptions {
    PgPoolOptions::new()
        .max_connections(10)
        .acquire_timeout(Duration::from_secs(5))
}

/// A pool that connects on first use, and its readiness check.
pub fn open(url: &Secret, limits: PgPoolOptions) -> Result<(Pool, Monitor)> {
    if limits.get_max_connections() == 0 {
        return Err(Error::internal(
            "the database pool has max_connections of 0; give it at least 1",
        ));
    }
    let url = DatabaseUrl::parse(url)?;
    let service = Databases::current();
    let (reactors, slow_query) =
        (service.as_ref()).map_or((1, Duration::MAX), |own| (own.reactors, own.slow_query));
    let observer = Arc::new(Observer::new(&url.options(), slow_query));
    let server = Server::new(url.options(), limits);
    let lender = Lender::new(Arc::clone(&server), reactors);
    service.inspect(|service| service.add(&lender, &observer));
    let parts = Parts {
        lender,
        observer,
        plain: OnceCell::new(),
    };
    Ok((Pool(Arc::new(parts)), Monitor::new(url, server)))
}

/// The same pool for a command, such as a cron job's. This fails if the database cannot be reached.
pub async fn connect(url: &Secret) -> Result<Pool> {
    let (pool, mut monitor) = open(url, default_limits())?;
    monitor.check_once().await?;
    Ok(pool)
}

impl Pool {
    /// Begins a transaction.
    pub async fn begin(&self) -> sqlx::Result<Transaction<'static>> {
        self.begin_with("BEGIN").await
    }

    /// Begins a transaction with a statement such as `BEGIN ISOLATION LEVEL SERIALIZABLE`.
    pub async fn begin_with(&self, begin: impl SqlSafeStr) -> sqlx::Result<Transaction<'static>> {
        let begin: SqlStr = begin.into_sql_str();
        let mut observation = self.0.observer.start(&begin);
        let beginning = async {
            let PoolConnection(mut connection) = self.acquire().await?;
            observation.connected();
            connection.lease.begin(Some(begin)).await?;
            Ok(Transaction::open(Holder::Owned(connection)))
        };
        let transaction = beginning.await;
        observation.end(transaction)
    }

    /// Takes a connection, for queries that must share a session.
    pub async fn acquire(&self) -> sqlx::Result<PoolConnection> {
        Ok(PoolConnection(Connection {
            lease: self.0.lender.lend().await?,
            observer: Arc::clone(&self.0.observer),
        }))
    }

    /// sqlx's own pool for the same database, for `PgListener` or a library that needs one.
    ///
    /// It has the same limits, but connections of its own, and it closes with this pool. Its
    /// queries have no span or metric, are not cancelled, and are not guarded against a migration
    /// behind a pooler. This fails if the database cannot be reached, or is behind a pooler that
    /// does not track prepared statements.
    pub async fn plain(&self) -> Result<PgPool> {
        let server = &self.0.lender.server;
        let open = async || match server.route().await.map_err(cannot_connect)? {
            Route::Forgetful => Err(Error::from(unfit_for_plain_sqlx())),
            _ => Ok(server.limits.clone().connect_lazy_with(server.options())),
        };
        self.0.plain.get_or_try_init(open).await.cloned()
    }

    /// Refuses further queries, and waits until every connection is back and closed.
    pub async fn close(&self) {
        self.0.lender.close().await;
        if let Some(plain) = self.0.plain.get() {
            plain.close().await;
        }
    }

    /// Whether [`close`](Self::close) has been called.
    pub fn is_closed(&self) -> bool {
        self.0.lender.slots.is_closed()
    }

    pub(crate) async fn run(&self, query: &mut Query, sink: &mut impl Sink) -> sqlx::Result<()> {
        let observation = self.0.observer.start(&query.sql);
        match self.0.lender.lend().await {
            Ok(mut lease) => connection::run(&mut lease, observation, query, sink).await,
            Err(error) => observation.end(Err(error)),
        }
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").finish_non_exhaustive()
    }
}
