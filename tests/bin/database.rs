//! A service on PostgreSQL, with a pool of four connections unless `APP_CONNECTIONS` says otherwise.

use std::process::ExitCode;

use axum::{
    Router,
    extract::{Path, State},
    routing::get,
};
use bosun::{App, Result, Secret, postgres::Pool};
use futures_util::future::try_join_all;
use sqlx::{
    AssertSqlSafe, SqlSafeStr,
    migrate::{Migration, MigrationType, Migrator},
    postgres::PgPoolOptions,
};

#[derive(serde::Deserialize)]
struct Settings {
    database_url: Secret,
    connections: Option<u32>,
    /// No command needs this, and the service cannot start without it.
    #[serde(rename = "owner")]
    _owner: String,
}

fn main() -> ExitCode {
    let about = "Apply the migrations with these versions";
    lab::service().command("migrate", about, migrate).run(setup)
}

/// Each migration makes a table, and every tenth an index, outside a transaction.
async fn migrate(settings: bosun::postgres::Settings, versions: Vec<String>) -> Result<()> {
    let mut migrations = Vec::new();
    for version in versions {
        let version: i64 = version.parse()?;
        let is_index = version % 10 == 0;
        let sql = match is_index {
            true => "CREATE INDEX CONCURRENTLY ON t1 (n)".into(),
            false => format!("CREATE TABLE t{version} (n int)"),
        };
        let (kind, sql) = (MigrationType::Simple, AssertSqlSafe(sql).into_sql_str());
        migrations.push(Migration::new(version, "".into(), kind, sql, is_index));
    }
    let migrator = Migrator::with_migrations(migrations);
    bosun::postgres::migrate(migrator, &settings.database_url).await
}

async fn setup(app: &mut App, settings: Settings) -> Result<()> {
    let options = PgPoolOptions::new().max_connections(settings.connections.unwrap_or(4));
    let pool = bosun::postgres::pool_with(app, &settings.database_url, options)?;
    let tasks = app.tasks();
    let finish = async move |pool, sql| tasks.finish(run(pool, sql)).await;
    let routes = Router::new()
        .route("/sql/{sql}", get(run))
        .route("/finish/{sql}", get(finish))
        .route("/sum/{a}/{b}", get(sum))
        .route("/hoard/{count}", get(hoard));
    app.http(routes.with_state(pool));
    lab::setup(app, ()).await
}

/// Blocks its reactor for good, with this many connections in use.
async fn hoard(State(pool): State<Pool>, Path(count): Path<usize>) -> Result<()> {
    let _held = try_join_all((0..count).map(|_| pool.acquire())).await?;
    tracing::info!("hoarding");
    loop {
        std::thread::park();
    }
}

/// Runs a statement, and returns the text of its first value, if it has one.
async fn run(State(pool): State<Pool>, Path(sql): Path<String>) -> Result<String> {
    let query = sqlx::query_scalar(AssertSqlSafe(sql));
    Ok(query.fetch_optional(&pool).await?.unwrap_or_default())
}

/// Each `a` has a statement of its own, and an even `b` is added in a transaction.
async fn sum(State(pool): State<Pool>, Path((a, b)): Path<(i32, i32)>) -> Result<String> {
    let query = sqlx::query_scalar(AssertSqlSafe(format!("SELECT ({a} + $1)::text"))).bind(b);
    if b % 2 == 1 {
        return Ok(query.fetch_one(&pool).await?);
    }
    let mut transaction = pool.begin().await?;
    let sum = query.fetch_one(&mut *transaction).await?;
    transaction.commit().await?;
    Ok(sum)
}
