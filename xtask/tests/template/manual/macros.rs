//! A test of a generated service, which uses sqlx's macros on Bosun's pool.

use bosun::testing::Database;

#[tokio::test]
async fn checked_queries_run_on_the_pool() -> bosun::Result<()> {
    struct Visit {
        name: String,
        count: i64,
    }
    let database = Database::migrated(sqlx::migrate!()).await?;
    let pool = bosun::postgres::connect(&database.url().into()).await?;
    let mut transaction = pool.begin().await?;
    let insert = sqlx::query!("INSERT INTO visits (name, count) VALUES ($1, 3)", "Ada");
    insert.execute(&mut *transaction).await?;
    transaction.commit().await?;

    let select = sqlx::query_as!(Visit, "SELECT name, count FROM visits");
    let visit = select.fetch_one(&pool).await?;
    assert_eq!((&*visit.name, visit.count), ("Ada", 3));
    Ok(())
}
