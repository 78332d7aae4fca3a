//! The readiness check, which also keeps the pool on the right route and on a writable server.
//!
//! It has a connection of its own, or a busy pool would make every pod unready at once. It sets none
//! of the pool's hooks, which are the user's.

use std::time::Duration;

use bosun_context::error::Result;
use bosun_engine::pem::Pem;
use sqlx::{PgConnection, PgPool, Row};
use tokio::task::JoinHandle;

use super::errors::read_only_errors;
use super::route::DatabaseRoute;

/// Behind a pooler, a query that takes longer is taken to be in its queue.
const QUEUE_WAIT: Duration = Duration::from_secs(1);

pub struct Monitor {
    route: DatabaseRoute,
    pool: PgPool,
    /// The route and the certificates that the pool's options were made for.
    applied: (Option<bool>, Vec<Option<Pem>>),
    connection: Option<PgConnection>,
    /// What the server last was, if it has ever taken writes. A replica's pool is left alone.
    is_writable: Option<bool>,
    read_only_errors: u64,
    /// The pool may hold read-only connections.
    needs_sweep: bool,
    sweep: Option<JoinHandle<sqlx::Result<()>>>,
}

impl Monitor {
    pub(super) fn new(route: DatabaseRoute, pool: PgPool) -> Self {
        Self {
            applied: (route.is_pooled, route.url.certificates()),
            route,
            pool,
            connection: None,
            is_writable: None,
            read_only_errors: read_only_errors(),
            needs_sweep: false,
            sweep: None,
        }
    }

    pub async fn check(&mut self) -> Result<()> {
        let errors = read_only_errors();
        if std::mem::replace(&mut self.read_only_errors, errors) != errors {
            // Only a new connection shows where the name leads now.
            (self.connection, self.needs_sweep) = (None, true);
        }
        // That the kept connection is dead says nothing about the server.
        let kept = match self.connection.take() {
            Some(connection) => self.ask(connection).await.is_ok(),
            None => false,
        };
        if !kept {
            self.needs_sweep |= self.is_writable.is_some();
            let connection = self.route.connect().await?;
            self.ask(connection).await?;
        }
        self.update_pool()
    }

    /// Keeps the connection if it is worth asking again.
    async fn ask(&mut self, mut connection: PgConnection) -> Result<()> {
        let wait = match self.route.is_pooled {
            Some(false) => Duration::MAX,
            _ => QUEUE_WAIT,
        };
        // A pooler that has lost its server says so at once to a new client, as the next check is.
        let Ok(answer) = tokio::time::timeout(wait, self.route.inspect(&mut connection)).await
        else {
            return Ok(());
        };
        let is_read_only = answer?;
        if !is_read_only {
            self.is_writable = Some(true);
            self.start_sweep();
        } else if let Some(was_writable) = &mut self.is_writable {
            if std::mem::take(was_writable) {
                tracing::warn!("PostgreSQL has become read-only; looking for the new primary");
            }
            return Ok(());
        }
        self.connection = Some(connection);
        Ok(())
    }

    fn start_sweep(&mut self) {
        if self.needs_sweep && self.sweep.as_ref().is_none_or(JoinHandle::is_finished) {
            self.needs_sweep = false;
            self.sweep = Some(tokio::spawn(close_read_only(self.pool.clone())));
        }
    }

    fn update_pool(&mut self) -> Result<()> {
        let current = (self.route.is_pooled, self.route.url.certificates());
        if current != self.applied {
            self.pool.set_connect_options(self.route.options()?);
            self.applied = current;
        }
        Ok(())
    }
}

/// The pool hands its idle connections out in turn, so this meets each. Any that it misses causes
/// an error, and so another sweep.
async fn close_read_only(pool: PgPool) -> sqlx::Result<()> {
    for _ in 0..pool.size() {
        let mut connection = pool.acquire().await?;
        let query = sqlx::raw_sql("SELECT current_setting('transaction_read_only')::bool");
        let rows = query.fetch_all(&mut *connection).await?;
        if rows.iter().any(|row| row.try_get(0).unwrap_or(false)) {
            connection.close_on_drop();
            tracing::info!("closing a read-only connection to PostgreSQL");
        }
    }
    Ok(())
}
