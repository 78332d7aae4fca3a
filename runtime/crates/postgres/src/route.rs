//! Finds out whether a pooler stands before the server, and what the pooler does with prepared
//! statements.
//!
//! PostgreSQL takes any dotted setting in a startup message's `options`. A pooler cannot carry one
//! over to its server connections, so it refuses it or drops it.

use std::time::Duration;

use sqlx::error::DatabaseError;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions, PgRow};
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, Row};
use tokio::time::timeout;

/// Behind a pooler, a trivial query that takes longer is taken to be in the pooler's queue.
pub(crate) const QUEUE_WAIT: Duration = Duration::from_secs(1);
/// How often two clients must each keep their own server connection to show session mode. In
/// transaction mode, each time has at most an even chance.
const SESSION_PROOFS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Route {
    Direct,
    /// A pooler gives each client a server connection of its own.
    Session,
    /// A pooler in transaction mode prepares a client's statements on whichever server connection
    /// runs them.
    Tracking,
    /// A pooler in transaction mode does not, so a statement lasts only as long as a transaction.
    Forgetful,
}

impl Route {
    /// Whether a connection's next transaction may run on another server connection.
    pub(crate) fn is_multiplexed(self) -> bool {
        matches!(self, Self::Tracking | Self::Forgetful)
    }

    pub(crate) async fn learn<F: Future<Output = sqlx::Result<PgConnection>>>(
        options: &PgConnectOptions,
        connect: impl Fn(PgConnectOptions) -> F,
    ) -> sqlx::Result<Self> {
        let mut connection = match connect(marked(options)).await {
            Err(error) if refuses_mark(&error) => connect(options.clone()).await?,
            connection => connection?,
        };
        let route = if is_direct(&mut connection).await? {
            Self::Direct
        } else if tracks_statements(&mut connection).await? {
            Self::Tracking
        } else {
            let mut other = connect(options.clone()).await?;
            let is_session = keep_their_servers([&mut connection, &mut other]).await?;
            other.close().await?;
            match is_session {
                true => Self::Session,
                false => Self::Forgetful,
            }
        };
        connection.close().await?;
        Ok(route)
    }

    /// sqlx numbers each connection's statements from 1, so a forgetful pooler would run one
    /// client's statement for another. With no cache, sqlx names none.
    pub(crate) fn adapt(self, options: PgConnectOptions) -> PgConnectOptions {
        match self {
            Self::Direct => marked(&options),
            Self::Session | Self::Tracking => options,
            Self::Forgetful => options.statement_cache_capacity(0),
        }
    }

    pub(crate) fn log(self) {
        let how = match self {
            Self::Direct => return,
            Self::Session => "in session mode",
            Self::Tracking => "that tracks prepared statements",
            Self::Forgetful => {
                "that does not track prepared statements, so each query takes four round trips; \
                 use PgBouncer 1.21 or later, with max_prepared_statements above 0"
            }
        };
        tracing::info!("PostgreSQL is behind a pooler {how}");
    }
}

/// Connects as sqlx's pool does: it runs any `after_connect`, and until `acquire_timeout` it tries
/// again while the server is starting or full.
pub(crate) async fn open(
    limits: &PgPoolOptions,
    options: PgConnectOptions,
) -> sqlx::Result<PgConnection> {
    let limits = limits.clone().min_connections(0).max_connections(1);
    let limits = limits.idle_timeout(None).max_lifetime(None);
    let pool = limits.connect_lazy_with(options);
    Ok(pool.acquire().await?.detach())
}

/// Runs a statement of Bosun's own without preparing it, which is safe on any route.
pub(crate) async fn ask(connection: &mut PgConnection, sql: &str) -> sqlx::Result<PgRow> {
    connection.fetch_one(AssertSqlSafe(sql)).await
}

pub(crate) fn marked(options: &PgConnectOptions) -> PgConnectOptions {
    options.clone().options([("bosun.direct", "on")])
}

pub(crate) fn refuses_mark(error: &sqlx::Error) -> bool {
    // `protocol_violation`, as from PgBouncer, or `feature_not_supported`.
    let is_refusal = |error: &dyn DatabaseError| {
        matches!(error.code().as_deref(), Some("08P01" | "0A000"))
            && error.message().contains("option")
    };
    error.as_database_error().is_some_and(is_refusal)
}

/// Whether the mark reached the server.
pub(crate) async fn is_direct(connection: &mut PgConnection) -> sqlx::Result<bool> {
    let sql = "SELECT current_setting('bosun.direct', true) IS NOT NULL";
    ask(connection, sql).await?.try_get(0)
}

/// A pooler that tracks statements gives them names of its own.
async fn tracks_statements(connection: &mut PgConnection) -> sqlx::Result<bool> {
    const IS_RENAMED: &str = "SELECT coalesce(bool_and(name NOT LIKE 'sqlx%'), false) \
                              FROM pg_prepared_statements WHERE statement = current_query()";
    connection.execute("BEGIN").await?;
    let is_renamed = sqlx::query_scalar(IS_RENAMED).fetch_one(&mut *connection);
    let is_renamed = match is_renamed.await {
        // Another client of sqlx has left a statement of the same name there.
        Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some("42P05") => false,
        is_renamed => is_renamed?,
    };
    connection.clear_cached_statements().await?;
    connection.execute("ROLLBACK").await?;
    Ok(is_renamed)
}

/// The clients take turns in pairs, so that neither last-in-first-out nor round robin can look
/// like session mode.
async fn keep_their_servers(clients: [&mut PgConnection; 2]) -> sqlx::Result<bool> {
    let mut servers = [None; 2];
    for turn in 0..SESSION_PROOFS + 3 {
        let own = turn / 2 % 2;
        let asking = timeout(QUEUE_WAIT, ask(clients[own], "SELECT pg_backend_pid()"));
        // A full pooler proves nothing, and what is safe in transaction mode is safe in any.
        let Ok(row) = asking.await else {
            return Ok(false);
        };
        let server: i32 = row?.try_get(0)?;
        if *servers[own].get_or_insert(server) != server || servers[1 - own] == Some(server) {
            return Ok(false);
        }
    }
    Ok(true)
}
