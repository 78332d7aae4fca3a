//! Runs a query behind a pooler in transaction mode, where each round trip outside a transaction
//! may reach another server connection.

use parking_lot::Mutex;
use sqlx::{Arguments, AssertSqlSafe, SqlSafeStr};

use crate::errors::{is_in_text, sqlstate};
use crate::link::Link;
use crate::query::{Query, Sink, Step};
use crate::route::Route;
use crate::shape::{Columns, Shape};
use crate::statements::Statement;

/// Among other things, "cached plan must not change result type".
const NOT_SUPPORTED: &str = "0A000";
/// A row that a policy refuses has this code, and so has a guard that may not name a type.
const NO_PRIVILEGE: &str = "42501";

pub(crate) async fn run<S: Sink>(
    link: &mut Link,
    statement: &Statement,
    query: &mut Query,
    sink: &mut S,
) -> sqlx::Result<()> {
    link.settle().await?;
    // These have no plan to keep, and some of them, such as `VACUUM`, cannot be in a transaction.
    let is_planned = statement.outline.is_planned;
    (query.arguments).take_if(|arguments| !is_planned && arguments.len() == 0);
    if query.arguments.is_none() {
        link.may_be_in_transaction |= statement.outline.may_begin_transaction;
        return link.send(query, sink).await;
    }
    let is_in_transaction = link.is_in_transaction().await?;
    let mut run = Run {
        link,
        statement,
        is_in_transaction,
        sink: Watcher {
            sink,
            learner: None,
            has_output: false,
        },
    };
    let can_keep = run.link.route == Route::Tracking && is_planned && query.is_persistent;
    if can_keep && run.prepared(&mut query.clone()).await? {
        return Ok(());
    }
    run.sink.learner = can_keep.then_some(&statement.shape);
    run.unnamed(query).await
}

struct Run<'a, S> {
    link: &'a mut Link,
    statement: &'a Statement,
    is_in_transaction: bool,
    sink: Watcher<'a, S>,
}

impl<S: Sink> Run<'_, S> {
    /// Tries one round trip. Returns `false` if the query has had no effect, and is still to be run.
    async fn prepared(&mut self, query: &mut Query) -> sqlx::Result<bool> {
        let (shape, mut is_guarded) = (self.statement.shape.lock().clone(), true);
        match shape {
            Shape::Unknown if !S::READS_ROWS => is_guarded = false,
            Shape::Guarded(sql) => query.sql = sql,
            Shape::Seen(columns) => return self.try_guard(columns, query).await,
            Shape::Unknown | Shape::Unguardable(_) | Shape::Changed => return Ok(false),
        }
        match self.link.send(query, &mut self.sink).await {
            Err(error) if !is_guarded && sqlstate(&error) != Some(NOT_SUPPORTED) => Err(error),
            Err(error) if self.is_refused_text(&error) => {
                *self.statement.shape.lock() = Shape::Changed;
                // The error has ended the caller's transaction.
                (!self.is_in_transaction).then_some(false).ok_or(error)
            }
            result => result.map(|()| true),
        }
    }

    /// Runs the guarded text for the first time. A refusal must not end the caller's transaction.
    async fn try_guard(&mut self, columns: Columns, query: &mut Query) -> sqlx::Result<bool> {
        let types = self.link.ask(&columns.ask_types()).await?;
        let sql = &query.sql.as_str()[..self.statement.outline.length];
        let sql = columns.guard(sql, &types)?;
        query.sql = sql.clone();
        self.in_transaction("SAVEPOINT bosun").await?;
        let (shape, end) = match self.link.send(query, &mut self.sink).await {
            Ok(()) => (Shape::Guarded(sql), "RELEASE bosun"),
            Err(error) if self.is_refused_text(&error) => (
                Shape::Unguardable(columns),
                "ROLLBACK TO bosun; RELEASE bosun",
            ),
            Err(error) => return Err(error),
        };
        let has_run = matches!(shape, Shape::Guarded(_));
        *self.statement.shape.lock() = shape;
        self.in_transaction(end).await?;
        Ok(has_run)
    }

    async fn in_transaction(&mut self, sql: &str) -> sqlx::Result<()> {
        match self.is_in_transaction {
            true => self.link.tell(sql).await,
            false => Ok(()),
        }
    }

    /// Whether the server could not analyse the text, or found that its columns have changed.
    fn is_refused_text(&self, error: &sqlx::Error) -> bool {
        let is_about_text = |code: &str| code.starts_with("42") || code == NOT_SUPPORTED;
        let code = sqlstate(error).filter(|code| *code != NO_PRIVILEGE || is_in_text(error));
        !self.sink.has_output && code.is_some_and(is_about_text)
    }

    /// Describes the query and runs it, on one server connection and under one lock of its tables.
    async fn unnamed(mut self, query: &mut Query) -> sqlx::Result<()> {
        query.is_persistent = false;
        if self.link.route == Route::Tracking {
            // sqlx would use any statement that it has kept for the very same text.
            query.sql = AssertSqlSafe(format!("{}\n", query.sql.as_str())).into_sql_str();
        }
        if !self.is_in_transaction {
            self.link.owes_commit = true;
            self.link.tell("BEGIN").await?;
        }
        let result = self.link.send(query, &mut self.sink).await;
        result.and(self.link.settle().await)
    }
}

/// Looks at the results on their way to the caller.
struct Watcher<'a, S> {
    sink: &'a mut S,
    /// Is shown the first row.
    learner: Option<&'a Mutex<Shape>>,
    has_output: bool,
}

impl<S: Sink> Sink for Watcher<'_, S> {
    fn put(&mut self, step: Step) {
        self.has_output = true;
        if let (Some(shape), Some(row)) = (self.learner.take(), step.as_ref().right()) {
            shape.lock().see(row);
        }
        self.sink.put(step);
    }

    fn flush(&mut self) -> impl Future<Output = ()> + Send {
        self.sink.flush()
    }
}
