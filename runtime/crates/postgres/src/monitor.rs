//! The readiness check, which also follows a failover and renewed certificates.
//!
//! It has a connection of its own, or a busy pool would make every pod unready at once. It runs none
//! of the pool's hooks, which are the user's.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bosun_context::error::Result;
use bosun_engine::pem::Pem;
use sqlx::{Connection, PgConnection, Row};
use tokio::time::timeout;

use crate::errors::{cannot_connect, connection_lost};
use crate::link::{self, IS_READ_ONLY};
use crate::route::{QUEUE_WAIT, ask, is_direct, marked, refuses_mark};
use crate::server::Server;
use crate::url::DatabaseUrl;

pub struct Monitor {
    url: DatabaseUrl,
    server: Arc<Server>,
    /// What the certificate files held when the server's options were made.
    certificates: Vec<Option<Pem>>,
    connection: Option<PgConnection>,
    refuses_mark: bool,
    is_direct: bool,
    /// What the server last was, if it has ever taken writes. A replica's pool is left alone.
    is_writable: Option<bool>,
    /// The pool may hold read-only connections.
    has_doubts: bool,
}

impl Monitor {
    pub(crate) fn new(url: DatabaseUrl, server: Arc<Server>) -> Self {
        Self {
            certificates: url.certificates(),
            url,
            server,
            connection: None,
            refuses_mark: false,
            is_direct: false,
            is_writable: None,
            has_doubts: false,
        }
    }

    pub async fn check(&mut self) -> Result<()> {
        let certificates = self.url.certificates();
        if certificates != self.certificates {
            *self.server.options.lock() = self.url.options();
            self.certificates = certificates;
        }
        if self.server.refused_write.swap(false, Relaxed) {
            // Only a new connection shows where the name leads now.
            (self.connection, self.has_doubts) = (None, true);
        }
        // That the kept connection is dead says nothing about the server.
        if let Some(connection) = self.connection.take()
            && self.inspect(connection).await.is_ok()
        {
            return Ok(());
        }
        self.has_doubts |= self.is_writable.is_some();
        let connection = self.connect().await.map_err(cannot_connect)?;
        self.inspect(connection).await.map_err(cannot_connect)
    }

    /// Checks only that the server lets a client in, and keeps no connection.
    pub(crate) async fn check_once(&mut self) -> Result<()> {
        let limit = self.server.limits.get_acquire_timeout();
        let connected = timeout(limit, self.connect()).await;
        let connected = connected.unwrap_or(Err(sqlx::Error::PoolTimedOut));
        link::close(connected.map_err(cannot_connect)?).await;
        Ok(())
    }

    async fn connect(&mut self) -> sqlx::Result<PgConnection> {
        let options = self.server.options();
        self.is_direct = false;
        if !self.refuses_mark {
            match PgConnection::connect_with(&marked(&options)).await {
                Err(error) if refuses_mark(&error) => self.refuses_mark = true,
                connected => return connected,
            }
        }
        PgConnection::connect_with(&options).await
    }

    /// Keeps the connection if it is worth asking again.
    async fn inspect(&mut self, mut connection: PgConnection) -> sqlx::Result<()> {
        let is_kept_direct = self.is_direct;
        let asking = async {
            if !self.is_direct && !self.refuses_mark {
                self.is_direct = is_direct(&mut connection).await?;
            }
            ask(&mut connection, IS_READ_ONLY).await?.try_get(0)
        };
        let Ok(is_read_only) = timeout(QUEUE_WAIT, asking).await else {
            // A pooler that has lost its server says so at once to a new client, as the next check is.
            return match is_kept_direct {
                true => Err(connection_lost()),
                false => Ok(()),
            };
        };
        let is_read_only: bool = is_read_only?;
        self.server.has_primary.store(!is_read_only, Relaxed);
        if !is_read_only {
            self.is_writable = Some(true);
            if std::mem::take(&mut self.has_doubts) {
                self.server.doubt();
            }
        } else if let Some(was_writable) = &mut self.is_writable {
            if std::mem::take(was_writable) {
                tracing::warn!("PostgreSQL has become read-only; looking for the new primary");
            }
            return Ok(());
        }
        self.connection = Some(connection);
        Ok(())
    }
}
