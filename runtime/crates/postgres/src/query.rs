//! A query on its way to sqlx, and the places where its results can go.

use std::future::ready;
use std::task::Poll;

use futures_util::stream::{Stream, StreamExt, poll_fn};
use sqlx::error::BoxDynError;
use sqlx::postgres::{PgArguments, PgQueryResult, PgRow, PgStatement};
use sqlx::{AssertSqlSafe, Either, Execute, Postgres, SqlSafeStr, SqlStr};
use sqlx_core::ext::async_stream::{TryAsyncStream, Yielder};

/// How many steps are read before they are flushed. glibc keeps seven freed blocks of a size at
/// hand, so the rows of a larger batch cost more to allocate.
pub(crate) const BATCH: usize = 7;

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

/// Sending a query empties it. It is passed by reference, or each nested future would hold a copy.
impl Execute<'_, Postgres> for &mut Query {
    fn sql(self) -> SqlStr {
        std::mem::replace(&mut self.sql, "".into_sql_str())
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

    fn put(&mut self, step: Step);

    /// Waits until the caller has taken what was put. A query's last steps are flushed only after
    /// its connection has gone back, since the caller may never ask for more.
    fn flush(&mut self) -> impl Future<Output = ()> + Send {
        ready(())
    }
}

impl Sink for PgQueryResult {
    const READS_ROWS: bool = false;

    fn put(&mut self, step: Step) {
        self.extend(step.left());
    }
}

impl Sink for Option<PgRow> {
    fn put(&mut self, step: Step) {
        *self = self.take().or(step.right());
    }
}

impl Sink for Vec<PgRow> {
    fn put(&mut self, step: Step) {
        self.extend(step.right());
    }
}

/// Feeds a stream. To hand each row over by itself would cost a tenth of the time to read it.
pub(crate) struct Batches {
    steps: Vec<Step>,
    stream: Yielder<Vec<Step>>,
}

impl Batches {
    /// The steps that `run` puts, and then any error of its.
    pub(crate) fn stream<'e, F>(
        run: impl FnOnce(Self) -> F + Send,
    ) -> impl Stream<Item = sqlx::Result<Step>> + Send + 'e
    where
        F: Future<Output = sqlx::Result<()>> + Send + 'e,
    {
        let steps = Vec::new();
        let mut batches = TryAsyncStream::new(|stream| run(Self { steps, stream }));
        let mut batch = Vec::new().into_iter();
        poll_fn(move |cx| {
            if batch.len() == 0 {
                let next = std::task::ready!(batches.poll_next_unpin(cx)?);
                batch = next.unwrap_or_default().into_iter();
            }
            Poll::Ready(batch.next().map(Ok))
        })
    }
}

impl Sink for Batches {
    fn put(&mut self, step: Step) {
        self.steps
            .reserve_exact(BATCH.saturating_sub(self.steps.len()));
        self.steps.push(step);
    }

    async fn flush(&mut self) {
        if !self.steps.is_empty() {
            self.stream.r#yield(std::mem::take(&mut self.steps)).await;
        }
    }
}
