//! A query on its way to sqlx, and the places where its results can go.

use std::future::ready;

use sqlx::error::BoxDynError;
use sqlx::postgres::{PgArguments, PgQueryResult, PgRow, PgStatement};
use sqlx::{AssertSqlSafe, Either, Execute, Postgres, SqlSafeStr, SqlStr};
use sqlx_core::ext::async_stream::Yielder;

#[derive(Clone)]
pub(crate) struct Query {
    pub(crate) sql: SqlStr,
    /// With none, not even an empty list, the query is sent as text and is not prepared.
    pub(crate) arguments: Option<PgArguments>,
    pub(crate) is_persistent: bool,
}

impl Query {
    pub(crate) fn of<'q>(mut query: impl Execute<'q, Postgres>) -> sqlx::Result<Self> {
        Ok(Self {
            is_persistent: query.persistent(),
            arguments: query.take_arguments().map_err(sqlx::Error::Encode)?,
            sql: query.sql(),
        })
    }

    /// A statement of Bosun's own.
    pub(crate) fn text(sql: &str) -> Self {
        Self {
            sql: AssertSqlSafe(sql).into_sql_str(),
            arguments: None,
            is_persistent: false,
        }
    }
}

impl Execute<'_, Postgres> for Query {
    fn sql(self) -> SqlStr {
        self.sql
    }

    /// The description that a caller's statement holds may be older than a migration.
    fn statement(&self) -> Option<&PgStatement> {
        None
    }

    fn take_arguments(&mut self) -> Result<Option<PgArguments>, BoxDynError> {
        Ok(self.arguments.take())
    }

    fn persistent(&self) -> bool {
        self.is_persistent
    }
}

/// The end of a statement, or a row.
pub(crate) type Step = Either<PgQueryResult, PgRow>;

/// Takes a query's results. Each of `Executor`'s methods has one.
pub(crate) trait Sink: Send {
    const READS_ROWS: bool = true;

    fn put(&mut self, step: Step) -> impl Future<Output = ()> + Send;
}

impl Sink for PgQueryResult {
    const READS_ROWS: bool = false;

    fn put(&mut self, step: Step) -> impl Future<Output = ()> + Send {
        self.extend(step.left());
        ready(())
    }
}

impl Sink for Option<PgRow> {
    fn put(&mut self, step: Step) -> impl Future<Output = ()> + Send {
        *self = self.take().or(step.right());
        ready(())
    }
}

impl Sink for Vec<PgRow> {
    fn put(&mut self, step: Step) -> impl Future<Output = ()> + Send {
        self.extend(step.right());
        ready(())
    }
}

impl Sink for Yielder<Step> {
    fn put(&mut self, step: Step) -> impl Future<Output = ()> + Send {
        self.r#yield(step)
    }
}
