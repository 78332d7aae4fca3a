//! The server process behind a connection, and the SQL with which another connection finds it.
//!
//! sqlx keeps a connection's socket and its cancel key to itself. So Bosun cancels a query, and
//! learns that a connection is dead, by asking the server.

use std::time::Duration;

use sqlx::postgres::PgConnectOptions;
use sqlx::{Executor, PgConnection, Row};

use crate::route::ask;

/// PostgreSQL keeps 63 bytes of an application's name, and a tag takes 17.
const MAX_NAME: usize = 46;
const SERVER: &str = "(extract(epoch FROM pg_postmaster_start_time()) * 1e6)::int8";

/// The server sends keep-alives, so that a NAT remembers the connection. From version 14, it also
/// stops a query whose client has gone. A value that the operator has set is kept.
const WATCH_THE_CLIENT: &str = "\
    SELECT set_config(name, wanted, false) FROM pg_settings JOIN (VALUES \
        ('tcp_keepalives_idle', '60'), ('tcp_keepalives_interval', '10'), \
        ('tcp_keepalives_count', '6'), ('client_connection_check_interval', '1000') \
    ) AS own (name, wanted) USING (name) WHERE source = 'default'";

#[derive(Clone, Copy)]
pub(crate) enum Backend {
    /// The connection has one process for life.
    Own {
        pid: i32,
        /// In seconds of the server's clock. A process that started later has only the same pid.
        started_by: i64,
        server: i64,
        is_replica: bool,
    },
    /// Whichever process has this at the end of its `application_name`. A pooler sets that name on
    /// each server connection that it lends to the client.
    Tagged(u64),
}

impl Backend {
    /// `None` if the server only speaks PostgreSQL's protocol, and has none of these functions.
    pub(crate) async fn identify(connection: &mut PgConnection) -> Option<Self> {
        // A server on Windows refuses the last setting.
        let _ = connection.execute(WATCH_THE_CLIENT).await;
        let sql = format!(
            "SELECT pg_backend_pid(), ceil(extract(epoch FROM now()))::int8, {SERVER}, \
             pg_is_in_recovery()"
        );
        let row = ask(connection, &sql).await.ok()?;
        Some(Self::Own {
            pid: row.try_get(0).ok()?,
            started_by: row.try_get(1).ok()?,
            server: row.try_get(2).ok()?,
            is_replica: row.try_get(3).ok()?,
        })
    }

    pub(crate) fn tag(options: PgConnectOptions) -> (Self, PgConnectOptions) {
        let name = options.get_application_name().unwrap_or("bosun");
        // The server shows any other byte as up to four.
        let name = name.replace(|c: char| c != ' ' && !c.is_ascii_graphic(), "?");
        let tag = fastrand::u64(..);
        let name = format!("{name:.MAX_NAME$} {tag:016x}");
        (Self::Tagged(tag), options.application_name(&name))
    }

    fn condition(self) -> String {
        match self {
            // A role that may not see the process gets no start time.
            Self::Own {
                pid,
                started_by,
                server,
                ..
            } => format!(
                "pid = {pid} AND {SERVER} = {server} \
                 AND (backend_start > to_timestamp({started_by})) IS NOT TRUE"
            ),
            Self::Tagged(tag) => format!("application_name LIKE '% {tag:016x}'"),
        }
    }

    /// Ends the process if it is still in a query or a transaction that began before its connection
    /// was closed. That rolls the work back and frees its locks.
    ///
    /// What began before the close is this connection's. A pooler never lends a server connection
    /// again after its client has left in the middle of either. So nobody else's work is ended.
    pub(crate) fn stop(self, since_close: Duration) -> String {
        let (condition, micros) = (self.condition(), since_close.as_micros());
        format!(
            "SELECT count(pg_terminate_backend(pid)) > 0 FROM pg_stat_activity \
             WHERE {condition} AND state <> 'idle' \
             AND least(xact_start, query_start) < now() - interval '{micros} microseconds'"
        )
    }

    /// Asks whether no reply is being made for this connection. A tag cannot show that, because a
    /// query can change the name, or be in the pooler's queue.
    pub(crate) fn is_not_working(self) -> Option<String> {
        let Self::Own {
            server, is_replica, ..
        } = self
        else {
            return None;
        };
        // One name may lead to several replicas. Another primary means a restart or a failover.
        let condition = self.condition();
        Some(format!(
            "SELECT ({SERVER} = {server} OR NOT ({is_replica} OR pg_is_in_recovery())) \
             AND NOT EXISTS (SELECT FROM pg_stat_activity \
                             WHERE {condition} AND (state LIKE 'idle%') IS NOT TRUE)"
        ))
    }
}
