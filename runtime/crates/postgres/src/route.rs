//! Finds out whether a pooler stands before the server, and so how sqlx must connect.
//!
//! PostgreSQL takes any dotted setting in a startup message's `options`. A pooler cannot carry one
//! over to its server connections, so it refuses it or drops it.

use std::io;

use bosun_context::error::{Error, Result};
use sqlx::error::DatabaseError;
use sqlx::postgres::PgConnectOptions;
use sqlx::{Connection, PgConnection, Row};

use super::relay::Relay;
use super::url::DatabaseUrl;

const MARKER: &str = "bosun.direct";

pub(super) struct DatabaseRoute {
    pub(super) url: DatabaseUrl,
    /// Unknown until a connection has answered.
    pub(super) is_pooled: Option<bool>,
    relay: Option<Relay>,
}

impl DatabaseRoute {
    pub(super) fn new(url: DatabaseUrl) -> Self {
        Self {
            url,
            is_pooled: None,
            relay: None,
        }
    }

    /// Options for any query. Until the route is known, they are those that work on both.
    pub(super) fn options(&mut self) -> io::Result<PgConnectOptions> {
        self.options_for(self.is_pooled != Some(false))
    }

    fn options_for(&mut self, is_pooled: bool) -> io::Result<PgConnectOptions> {
        if !is_pooled && !self.url.needs_own_tls() {
            return Ok(self.url.options());
        }
        let relay = match self.relay.take() {
            Some(relay) => relay,
            None => Relay::start(&self.url)?,
        };
        Ok(self.relay.insert(relay).options(is_pooled))
    }

    /// A connection for [`inspect`](Self::inspect), on which no statement may be prepared.
    pub(super) async fn connect(&mut self) -> Result<PgConnection> {
        if self.is_pooled != Some(true) {
            let marked = self.options_for(false)?.options([(MARKER, "on")]);
            match PgConnection::connect_with(&marked).await {
                Err(sqlx::Error::Database(error)) if refuses_options(&*error) => {
                    self.found(true);
                }
                connected => return connected.map_err(cannot_connect),
            }
        }
        let connected = PgConnection::connect_with(&self.options()?).await;
        connected.map_err(cannot_connect)
    }

    /// Learns the route, and returns whether the server is read-only.
    pub(super) async fn inspect(&mut self, connection: &mut PgConnection) -> Result<bool> {
        // The setting is `MARKER`.
        const QUERY: &str = "SELECT current_setting('bosun.direct', true) IS NULL, \
                             current_setting('transaction_read_only')::bool";
        let rows = sqlx::raw_sql(QUERY).fetch_all(connection).await;
        let rows = rows.map_err(cannot_connect)?;
        let row = rows.first().ok_or(sqlx::Error::RowNotFound)?;
        self.found(row.try_get(0)?);
        Ok(row.try_get(1)?)
    }

    /// Learns the route with a connection of its own.
    pub(super) async fn detect(&mut self) -> Result<()> {
        let mut connection = self.connect().await?;
        if self.is_pooled.is_none() {
            self.inspect(&mut connection).await?;
        }
        Ok(connection.close().await?)
    }

    fn found(&mut self, is_pooled: bool) {
        if self.is_pooled.replace(is_pooled) != Some(true) && is_pooled {
            tracing::info!("PostgreSQL is behind a pooler, so statements are not kept prepared");
        }
    }
}

fn refuses_options(error: &dyn DatabaseError) -> bool {
    // `protocol_violation`, as from PgBouncer, or `feature_not_supported`.
    matches!(error.code().as_deref(), Some("08P01" | "0A000")) && error.message().contains("option")
}

pub(super) fn cannot_connect(cause: sqlx::Error) -> Error {
    Error::unavailable("cannot connect to PostgreSQL").caused_by(cause)
}
