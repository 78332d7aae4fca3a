//! sqlx's `Executor`, for `&Pool` and `&mut Connection`.

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use sqlx::postgres::{PgQueryResult, PgRow, PgStatement, PgTypeInfo};
use sqlx::{Describe, Execute, Executor, Postgres, SqlStr};

use crate::connection::Connection;
use crate::pool::Pool;
use crate::query::{Batches, Query, Sink, Step};

/// The methods that run a query. `$keep` turns the executor into what their futures hold. The
/// methods that return a whole result skip sqlx's layers of streams.
macro_rules! run_queries {
    ($keep:path) => {
        type Database = Postgres;

        fn fetch_many<'e, 'q: 'e, E>(self, query: E) -> BoxStream<'e, sqlx::Result<Step>>
        where
            'c: 'e,
            E: 'q + Execute<'q, Postgres>,
        {
            let (executor, query) = ($keep(self), Query::of(query));
            Box::pin(Batches::stream(async move |mut batches| {
                let result = executor.run(&mut query?, &mut batches).await;
                batches.flush().await;
                result
            }))
        }

        run_queries!($keep, execute -> PgQueryResult);
        run_queries!($keep, fetch_optional -> Option<PgRow>);
        run_queries!($keep, fetch_all -> Vec<PgRow>);
    };
    ($keep:path, $method:ident -> $output:ty) => {
        fn $method<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, sqlx::Result<$output>>
        where
            'c: 'e,
            E: 'q + Execute<'q, Postgres>,
        {
            let (executor, query) = ($keep(self), Query::of(query));
            Box::pin(async move {
                let mut output = <$output>::default();
                executor.run(&mut query?, &mut output).await?;
                Ok(output)
            })
        }
    };
}

impl<'c> Executor<'c> for &'c mut Connection {
    run_queries!(std::convert::identity);

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        parameters: &'e [PgTypeInfo],
    ) -> BoxFuture<'e, sqlx::Result<PgStatement>>
    where
        'c: 'e,
    {
        Box::pin(self.lease.prepare(sql, parameters))
    }

    fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, sqlx::Result<Describe<Postgres>>>
    where
        'c: 'e,
    {
        Box::pin(self.lease.describe(sql))
    }
}

/// As with sqlx's pool, a stream does not borrow the pool.
impl<'c> Executor<'c> for &'_ Pool {
    run_queries!(Pool::clone);

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        parameters: &'e [PgTypeInfo],
    ) -> BoxFuture<'e, sqlx::Result<PgStatement>>
    where
        'c: 'e,
    {
        let pool = self.clone();
        Box::pin(async move { pool.acquire().await?.prepare_with(sql, parameters).await })
    }

    fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, sqlx::Result<Describe<Postgres>>>
    where
        'c: 'e,
    {
        let pool = self.clone();
        Box::pin(async move { pool.acquire().await?.describe(sql).await })
    }
}
