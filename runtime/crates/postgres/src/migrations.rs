//! Applying migrations, beside other runs and on a schema that may be ahead.

use std::time::Duration;

use bosun_config::Secret;
use bosun_context::error::Result;
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::route::{DatabaseRoute, cannot_connect};
use super::url::DatabaseUrl;

const LOCK_RETRY: Duration = Duration::from_millis(200);
const UNDEFINED_TABLE: &str = "42P01";

/// Applies those of `sqlx::migrate!()` that the database lacks. Runs that overlap take turns.
///
/// Migrations of a newer release are a warning, so that the previous one can be deployed again.
pub async fn migrate(mut migrations: Migrator, url: &Secret) -> Result<()> {
    let mut route = DatabaseRoute::new(DatabaseUrl::parse(url)?);
    route.detect().await?;
    let options = route.options()?;
    let connect = || PgConnection::connect_with(&options);

    // Behind a pooler, sqlx's session lock would stay with a server connection, and never be freed.
    let mut lock = None;
    if route.is_pooled == Some(true) && migrations.locking {
        migrations.set_locking(false);
        take_lock(lock.insert(connect().await.map_err(cannot_connect)?)).await?;
    }
    let mut connection = connect().await.map_err(cannot_connect)?;
    if !migrations.ignore_missing {
        check_unknown(&migrations, &mut connection).await?;
    }
    migrations.set_ignore_missing(true);
    migrations.run_direct(None, &mut connection, false).await?;
    let version = migrations.iter().map(|migration| migration.version).max();
    tracing::info!(version, "database migrated");
    if let Some(mut lock) = lock {
        sqlx::query("ROLLBACK").execute(&mut lock).await?;
        lock.close().await?;
    }
    Ok(connection.close().await?)
}

/// Takes sqlx's lock for the length of a transaction, which it leaves open. It polls, because a
/// query that waited would hold a server connection, and a snapshot that `CREATE INDEX
/// CONCURRENTLY` waits for.
async fn take_lock(connection: &mut PgConnection) -> Result<()> {
    let database = sqlx::query_scalar("SELECT current_database()::text");
    let database: String = database.fetch_one(&mut *connection).await?;
    let checksum = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC).checksum(database.as_bytes());
    let key = 0x3d32_ad9e * i64::from(checksum);
    loop {
        const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; \
                             SET LOCAL idle_in_transaction_session_timeout = 0";
        sqlx::Executor::execute(&mut *connection, BEGIN).await?;
        let attempt = sqlx::query_scalar("SELECT pg_try_advisory_xact_lock($1)").bind(key);
        if attempt.fetch_one(&mut *connection).await? {
            return Ok(());
        }
        sqlx::query("ROLLBACK").execute(&mut *connection).await?;
        tokio::time::sleep(LOCK_RETRY).await;
    }
}

/// A migration that this build lacks is a newer release's if it is numbered or was applied after
/// all of this build's. Any other was deleted, which stays an error.
async fn check_unknown(migrations: &Migrator, connection: &mut PgConnection) -> Result<()> {
    let table = &migrations.table_name;
    let query = format!("SELECT version FROM {table} ORDER BY installed_on, version");
    let applied = sqlx::query_scalar(AssertSqlSafe(query)).fetch_all(connection);
    let applied: Vec<i64> = match applied.await {
        Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some(UNDEFINED_TABLE) => {
            return Ok(());
        }
        applied => applied?,
    };
    let last = migrations.iter().map(|migration| migration.version).max();
    let last_applied = applied.iter().rposition(|v| migrations.version_exists(*v));
    let mut newer = Vec::new();
    for (position, &version) in applied.iter().enumerate() {
        if migrations.version_exists(version) {
            continue;
        }
        if Some(version) < last && last_applied.is_none_or(|last| position < last) {
            return Err(MigrateError::VersionMissing(version).into());
        }
        newer.push(version);
    }
    if !newer.is_empty() {
        tracing::warn!(versions = ?newer, "the database has migrations of a newer release");
    }
    Ok(())
}
