//! A query's span, its duration and, if it is slow, its log line.

use std::sync::Arc;
use std::time::Duration;

use bosun_context::export::AttributeSink;
use bosun_context::trace::ClientSpan;
use bosun_engine::os::clock::{Moment, Throttle};
use sqlx::SqlStr;
use sqlx::postgres::PgConnectOptions;

use crate::durations::Failure;
use crate::errors::{ends_connection, is_shed, sqlstate};
use crate::statements::{Statement, Statements};

/// What one pool's queries are recorded with.
pub(crate) struct Observer {
    host: String,
    port: u16,
    database: String,
    pub(crate) statements: Statements,
    slow_query: Duration,
    slow_queries: Throttle,
}

impl Observer {
    pub(crate) fn new(options: &PgConnectOptions, slow_query: Duration) -> Self {
        Self {
            host: options.get_host().into(),
            port: options.get_port(),
            database: (options.get_database().unwrap_or(options.get_username())).into(),
            statements: Statements::default(),
            slow_query,
            slow_queries: Throttle::default(),
        }
    }

    /// What OpenTelemetry's conventions name a pool by.
    pub(crate) fn address(&self) -> String {
        format!("{}:{}/{}", self.host, self.port, self.database)
    }

    pub(crate) fn label(&self, out: &mut impl AttributeSink) {
        out.text("db.system.name", "postgresql");
        out.text("db.namespace", &self.database);
        out.text("server.address", &self.host);
        out.integer("server.port", self.port.into());
    }

    /// The span includes any wait for a connection. The duration does not.
    pub(crate) fn start(&self, sql: &SqlStr) -> Observation<'_> {
        Observation {
            observer: self,
            statement: self.statements.get(sql),
            span: ClientSpan::without_headers(),
            sent: None,
            failure: Some(Failure::Client("cancelled")),
        }
    }
}

/// Records a query when dropped, however the query ends.
pub(crate) struct Observation<'a> {
    observer: &'a Observer,
    pub(crate) statement: Arc<Statement>,
    span: ClientSpan,
    sent: Option<Moment>,
    failure: Option<Failure>,
}

impl Observation<'_> {
    /// Notes that the query has its connection.
    pub(crate) fn connected(&mut self) {
        self.span.event("connection acquired");
        self.sent = Some(Moment::now());
    }

    pub(crate) fn end<T>(mut self, result: sqlx::Result<T>) -> sqlx::Result<T> {
        self.failure = result.as_ref().err().map(|error| match error {
            _ if let Some(code) = sqlstate(error) => Failure::Server(code.into()),
            sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed => Failure::Client("no_connection"),
            _ if is_shed(error) => Failure::Client("overloaded"),
            _ if ends_connection(error) => Failure::Client("connection_lost"),
            _ => Failure::Client("_OTHER"),
        });
        result
    }
}

impl Drop for Observation<'_> {
    fn drop(&mut self) {
        let (observer, outline) = (self.observer, &self.statement.outline);
        let failure = self.failure.as_ref();
        let error = failure.map(Failure::as_str);
        if let Some(duration) = self.sent.map(|sent| Moment::now().since(sent)) {
            self.statement.series.record(failure, duration);
            if duration >= observer.slow_query
                && let Some(count) = observer.slow_queries.allow()
            {
                let (statement, duration_ms) = (&outline.text, duration.as_millis() as u64);
                tracing::warn!(statement, duration_ms, error, count, "slow query");
            }
        }
        self.span.end(&outline.summary, error, |out| {
            observer.label(out);
            out.text("db.query.summary", &outline.summary);
            out.text("db.query.text", &outline.text);
            failure.inspect(|failure| failure.label(out));
        });
    }
}
