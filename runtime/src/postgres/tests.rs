use std::time::Duration;

use bosun_context::error::Error;
use sqlx::SqlSafeStr;
use sqlx::migrate::{Migration, MigrationType, Migrator};
use tokio::sync::oneshot;

use super::*;
use crate::testing::{self, Database, Postgres, TestService};

/// A service with a pool of one connection.
async fn start(url: &str, wait: Duration) -> (TestService, Pool) {
    let (url, (send, pool)) = (Secret::from(url), oneshot::channel());
    let options = PgPoolOptions::new().max_connections(1);
    let service = testing::start(crate::service!(), async move |app, (): ()| {
        let _ = send.send(pool_with(app, &url, options.acquire_timeout(wait))?);
        Ok(())
    });
    (service.await.unwrap(), pool.await.unwrap())
}

async fn await_readiness(service: &TestService, status: u16) {
    let ask = || service.http().get(service.admin_url("/readyz")).send();
    let changed = async {
        while ask().await.unwrap().status() != status {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    let changed = tokio::time::timeout(Duration::from_secs(60), changed).await;
    changed.unwrap_or_else(|_| panic!("/readyz never answered {status}"));
}

#[tokio::test]
async fn readiness_follows_the_database_and_the_pool_closes_last() {
    let postgres = Postgres::start().unwrap();
    let (service, pool) = start(postgres.url(), Duration::from_secs(60)).await;
    await_readiness(&service, 200).await;
    sqlx::query("SELECT 1").execute(&pool).await.unwrap();
    drop(postgres);
    await_readiness(&service, 503).await;
    assert!(!pool.is_closed());
    service.stop().await.unwrap();
    assert!(pool.is_closed());
}

#[tokio::test]
async fn a_query_without_a_database_is_unavailable() {
    let postgres = Postgres::start().unwrap();
    let url = postgres.url().to_owned();
    drop(postgres);
    let (_service, pool) = start(&url, Duration::from_millis(100)).await;
    let error = sqlx::query("SELECT 1").execute(&pool).await.unwrap_err();
    assert_eq!(Error::from(error).code(), tonic::Code::Unavailable);
}

fn migrations(sql: &'static str) -> Migrator {
    let (kind, sql) = (MigrationType::Simple, sql.into_sql_str());
    Migrator::with_migrations(vec![Migration::new(1, "".into(), kind, sql, false)])
}

#[tokio::test]
async fn each_test_database_is_migrated_and_apart_and_is_dropped_after_its_test() {
    const ORDERS: &str = "CREATE TABLE t (n serial); CREATE ROLE only_once";
    let create = |sql| Database::migrated(migrations(sql));
    let (first, second) = tokio::try_join!(create(ORDERS), create(ORDERS)).unwrap();
    let other = create("CREATE TABLE t (n int DEFAULT 7)").await.unwrap();
    let value = async |database: &Database, sql: &'static str| -> i32 {
        let pool = connect(&database.url().into()).await.unwrap();
        sqlx::query_scalar(sql).fetch_one(&pool).await.unwrap()
    };
    for (database, want) in [(&first, 1), (&first, 2), (&second, 1), (&other, 7)] {
        let insert = "INSERT INTO t DEFAULT VALUES RETURNING n";
        assert_eq!(value(database, insert).await, want);
    }
    for _ in 0..2 {
        let error = create("CREATE nonsense").await.unwrap_err();
        assert!(error.to_string().contains("syntax error"), "{error}");
    }

    drop((first, second));
    let last = create(ORDERS).await.unwrap();
    let copies = "SELECT count(*)::int FROM pg_database WHERE datname LIKE 'test%'";
    assert_eq!(value(&last, copies).await, 2);
}
