//! The pool's own interface, used as a service's code uses it.

use std::time::Duration;

use bosun::{
    postgres::{Connection, Pool},
    testing::{self, Postgres, TestService},
};
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use sqlx::{Executor, Row, SqlSafeStr, Statement, postgres::PgPoolOptions};
use tokio::{sync::oneshot, time::timeout};

use super::{administer, await_processes, wire::Wire};
use crate::support::{ms, soon};

pub(super) async fn open(url: &str, options: PgPoolOptions) -> (TestService, Pool) {
    let (url, (send, pool)) = (url.into(), oneshot::channel());
    let service = testing::start(bosun::service!(), async move |app, (): ()| {
        let _ = send.send(bosun::postgres::pool_with(app, &url, options)?);
        Ok(())
    });
    (service.await.unwrap(), pool.await.unwrap())
}

pub(super) fn one_connection() -> PgPoolOptions {
    PgPoolOptions::new().max_connections(1)
}

async fn numbers(pool: &Pool) -> Vec<i32> {
    let query = sqlx::query_scalar("SELECT n FROM numbers WHERE n > $1 ORDER BY n");
    query.bind(0).fetch_all(pool).await.unwrap()
}

async fn insert(connection: &mut Connection, n: i32) -> sqlx::Result<i32> {
    let query = sqlx::query_scalar("INSERT INTO numbers VALUES ($1) RETURNING n");
    query.bind(n).fetch_one(connection).await
}

/// However a caller leaves the pool's only connection, the next finds it clean.
pub(super) async fn nothing_is_left_on_a_connection(url: &str) {
    let (_service, pool) = open(url, one_connection()).await;
    let table = "DROP TABLE IF EXISTS numbers; \
                 CREATE TABLE numbers (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)";
    pool.execute(table).await.unwrap();

    let mut transaction = pool.begin().await.unwrap();
    insert(&mut transaction, 1).await.unwrap();
    let mut savepoint = transaction.begin().await.unwrap();
    insert(&mut savepoint, 2).await.unwrap();
    drop(savepoint);
    insert(&mut transaction, 3).await.unwrap();
    transaction.commit().await.unwrap();
    assert_eq!(numbers(&pool).await, [1, 3]);

    for way in 0..9 {
        let mut connection = pool.acquire().await.unwrap();
        match way {
            0 => _ = insert(&mut connection.begin().await.unwrap(), 9).await,
            1 => {
                let mut transaction = connection.begin().await.unwrap();
                insert(&mut transaction, 9).await.unwrap();
                std::mem::forget(transaction);
            }
            2 => {
                sqlx::query("begin")
                    .execute(&mut *connection)
                    .await
                    .unwrap();
                insert(&mut connection, 9).await.unwrap();
            }
            3 => {
                let script = "BEGIN; INSERT INTO numbers VALUES (9); SELECT 1/0; COMMIT";
                connection.execute(script).await.unwrap_err();
            }
            4 => _ = connection.begin().now_or_never(),
            5 => {
                let endless = sqlx::query(
                    "SELECT repeat('x', 9000), pg_sleep(0.001) FROM generate_series(1, 100000)",
                );
                endless
                    .fetch(&mut *connection)
                    .next()
                    .await
                    .unwrap()
                    .unwrap();
            }
            6 => {
                let slow = sqlx::query("SELECT 1 / (random() * 0)::int FROM pg_sleep(0.1)");
                _ = timeout(ms(20), slow.execute(&mut *connection)).await;
            }
            7 => {
                let mut transaction = connection.begin().await.unwrap();
                insert(&mut transaction, 1).await.unwrap();
                transaction.commit().await.unwrap_err();
            }
            _ => _ = insert(&mut connection, 1).await.unwrap_err(),
        }
        drop(connection);
        assert_eq!(numbers(&pool).await, [1, 3], "{way}");
        let row = pool.fetch_one("SELECT now() = statement_timestamp()").await;
        assert!(row.unwrap().get::<bool, _>(0), "{way} left a transaction");
    }

    // A write whose first row has been read is kept, although the rest is never read.
    let write = sqlx::query("INSERT INTO numbers VALUES ($1), (5) RETURNING n").bind(4);
    write.fetch(&pool).next().await.unwrap().unwrap();
    assert_eq!(numbers(&pool).await, [1, 3, 4, 5]);
    sqlx::query("VACUUM numbers").execute(&pool).await.unwrap();
}

#[tokio::test]
async fn a_connection_never_comes_back_with_a_transaction_open_or_a_reply_unread() {
    nothing_is_left_on_a_connection(Postgres::start().unwrap().url()).await;
}

#[tokio::test]
async fn a_prepared_query_is_one_round_trip() {
    let postgres = Postgres::start().unwrap();
    let wire = Wire::to(&postgres).await;
    let pool = bosun::postgres::connect(&wire.url.as_str().into()).await;
    let (pool, query) = (pool.unwrap(), || sqlx::query("SELECT $1").bind(1));
    query().execute(&pool).await.unwrap();
    let before = wire.sends();
    for _ in 0..50 {
        query().fetch_one(&pool).await.unwrap();
        let mut transaction = pool.begin().await.unwrap();
        query().fetch_all(&mut *transaction).await.unwrap();
        transaction.commit().await.unwrap();
    }
    // A pause of this test's would add a check.
    assert!((200..205).contains(&(wire.sends() - before)));
}

#[tokio::test]
async fn the_rest_of_sqlxs_interface_works() {
    let postgres = Postgres::start().unwrap();
    let options = one_connection().after_connect(|connection, _| {
        Box::pin(async { connection.execute("SET search_path = own").await.map(drop) })
    });
    administer(
        &postgres,
        &["CREATE SCHEMA own CREATE TABLE numbers (n int)"],
    )
    .await;
    let (service, pool) = open(postgres.url(), options).await;

    let mut connection = pool.acquire().await.unwrap();
    let plain = connection.plain().await.unwrap();
    let mut copy = plain.copy_in_raw("COPY numbers FROM STDIN").await.unwrap();
    copy.send(&b"1\n2\n"[..]).await.unwrap();
    copy.finish().await.unwrap();
    drop(connection);

    let statement = pool.prepare("SELECT n FROM numbers".into_sql_str()).await;
    let statement = statement.unwrap();
    let rows = statement
        .query_scalar::<i32>()
        .fetch(&pool)
        .try_collect::<Vec<_>>();
    assert_eq!(rows.await.unwrap(), [1, 2]);
    let update = pool.execute("UPDATE numbers SET n = n; DELETE FROM numbers WHERE n = 2");
    assert_eq!(update.await.unwrap().rows_affected(), 3);

    let mut transaction = pool.begin_with("BEGIN READ ONLY").await.unwrap();
    insert(&mut transaction, 9).await.unwrap_err();
    transaction.rollback().await.unwrap();

    let plain: sqlx::PgPool = pool.plain().await.unwrap();
    let count = sqlx::query_scalar::<_, i64>("SELECT count(*) FROM numbers");
    assert_eq!(count.fetch_one(&plain).await.unwrap(), 1);
    soon(service.stop()).await.unwrap();
    assert!(plain.is_closed());
    let refused = pool.execute("SELECT 1").await;
    assert!(matches!(refused, Err(sqlx::Error::PoolClosed)));
}

#[tokio::test]
async fn idle_connections_are_closed_down_to_the_minimum_and_old_ones_all() {
    let postgres = Postgres::start().unwrap();
    let mut observer = administer(&postgres, &[]).await;
    let options = PgPoolOptions::new()
        .min_connections(1)
        .idle_timeout(ms(100));
    let lifetime = Duration::from_secs(4);
    let (_service, pool) = open(postgres.url(), options.max_lifetime(lifetime)).await;
    let run = || pool.execute("SELECT pg_sleep(0.2)");
    tokio::try_join!(run(), run(), run()).unwrap();
    for left in [1, 0] {
        await_processes(&mut observer, "query = 'SELECT pg_sleep(0.2)'", left).await;
    }
    run().await.unwrap();
}
