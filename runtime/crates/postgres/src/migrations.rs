//! Applying migrations, beside other runs and on a schema that may be ahead.

use std::time::Duration;

use bosun_config::Secret;
use bosun_context::error::Result;
use futures_util::future::BoxFuture;
use sqlx::migrate::{AppliedMigration, Migrate, MigrateError, Migration, Migrator};
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, Row};

use crate::errors::cannot_connect;
use crate::route::{Route, ask};
use crate::url::DatabaseUrl;

const LOCK_RETRY: Duration = Duration::from_millis(200);
const UNDEFINED_TABLE: &str = "42P01";

/// Applies those of `sqlx::migrate!()` that the database lacks. Runs that overlap take turns.
///
/// Migrations of a newer release are a warning, so that the previous one can be deployed again.
pub async fn migrate(mut migrations: Migrator, url: &Secret) -> Result<()> {
    let options = DatabaseUrl::parse(url)?.options();
    let route = Route::learn(&options, async |own| PgConnection::connect_with(&own).await).await;
    let is_multiplexed = route.map_err(cannot_connect)?.is_multiplexed();
    // A statement that a pooler kept could be older than the schema.
    let options = options.statement_cache_capacity(0);
    let connect = || PgConnection::connect_with(&options);

    // Behind a pooler, sqlx's session lock would stay with a server connection, and never be freed.
    let mut lock = None;
    if is_multiplexed && migrations.locking {
        migrations.set_locking(false);
        take_lock(lock.insert(connect().await.map_err(cannot_connect)?)).await?;
    }
    let mut connection = connect().await.map_err(cannot_connect)?;
    if !migrations.ignore_missing {
        check_unknown(&migrations, &mut connection).await?;
    }
    migrations.set_ignore_missing(true);
    match is_multiplexed {
        true => (migrations.run_direct(None, &mut InTransactions(&mut connection), false)).await?,
        false => migrations.run_direct(None, &mut connection, false).await?,
    }
    let version = migrations.iter().map(|migration| migration.version).max();
    tracing::info!(version, "database migrated");
    if let Some(mut lock) = lock {
        lock.execute("ROLLBACK").await?;
        lock.close().await?;
    }
    Ok(connection.close().await?)
}

/// Takes sqlx's lock for the length of a transaction, which it leaves open. It polls, because a
/// query that waited would hold a server connection, and a snapshot that `CREATE INDEX
/// CONCURRENTLY` waits for.
async fn take_lock(connection: &mut PgConnection) -> Result<()> {
    let database = ask(connection, "SELECT current_database()::text").await?;
    let database: &str = database.try_get(0)?;
    let checksum = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC).checksum(database.as_bytes());
    let key = 0x3d32_ad9e * i64::from(checksum);
    loop {
        const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; \
                             SET LOCAL idle_in_transaction_session_timeout = 0";
        connection.execute(BEGIN).await?;
        let attempt = sqlx::query_scalar("SELECT pg_try_advisory_xact_lock($1)").bind(key);
        if attempt.fetch_one(&mut *connection).await? {
            return Ok(());
        }
        connection.execute("ROLLBACK").await?;
        tokio::time::sleep(LOCK_RETRY).await;
    }
}

/// A migration that this build lacks is a newer release's if it is numbered or was applied after
/// all of this build's. Any other was deleted, which stays an error.
async fn check_unknown(migrations: &Migrator, connection: &mut PgConnection) -> Result<()> {
    let table = &migrations.table_name;
    let query = format!("SELECT version FROM {table} ORDER BY installed_on, version");
    let applied: Vec<i64> = match connection.fetch_all(AssertSqlSafe(query)).await {
        Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some(UNDEFINED_TABLE) => {
            return Ok(());
        }
        rows => (rows?.iter().map(|row| row.try_get(0))).collect::<sqlx::Result<_>>()?,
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

/// Runs each of sqlx's steps in a transaction, which keeps a pooler on one server connection from
/// preparing a statement to running it.
struct InTransactions<'a>(&'a mut PgConnection);

type Step<'e, T> = BoxFuture<'e, Result<T, MigrateError>>;

macro_rules! in_transaction {
    ($connection:expr, $step:ident($($argument:expr),*)) => {
        Box::pin(async move {
            let mut transaction = $connection.begin().await?;
            let output = transaction.$step($($argument),*).await?;
            transaction.commit().await?;
            Ok(output)
        })
    };
}

impl Migrate for InTransactions<'_> {
    fn create_schema_if_not_exists<'e>(&'e mut self, schema: &'e str) -> Step<'e, ()> {
        in_transaction!(self.0, create_schema_if_not_exists(schema))
    }

    fn ensure_migrations_table<'e>(&'e mut self, table: &'e str) -> Step<'e, ()> {
        in_transaction!(self.0, ensure_migrations_table(table))
    }

    fn dirty_version<'e>(&'e mut self, table: &'e str) -> Step<'e, Option<i64>> {
        in_transaction!(self.0, dirty_version(table))
    }

    fn list_applied_migrations<'e>(
        &'e mut self,
        table: &'e str,
    ) -> Step<'e, Vec<AppliedMigration>> {
        in_transaction!(self.0, list_applied_migrations(table))
    }

    fn lock(&mut self) -> Step<'_, ()> {
        self.0.lock()
    }

    fn unlock(&mut self) -> Step<'_, ()> {
        self.0.unlock()
    }

    fn apply<'e>(&'e mut self, table: &'e str, migration: &'e Migration) -> Step<'e, Duration> {
        if !migration.no_tx {
            return in_transaction!(self.0, apply(table, migration));
        }
        // The script is not prepared, so only the record of it needs the transaction.
        Box::pin(async move {
            let applied = self.0.execute(migration.sql.clone()).await;
            applied.map_err(|error| MigrateError::ExecuteMigration(error, migration.version))?;
            self.skip(table, migration).await.map(|()| Duration::ZERO)
        })
    }

    fn revert<'e>(&'e mut self, table: &'e str, migration: &'e Migration) -> Step<'e, Duration> {
        in_transaction!(self.0, revert(table, migration))
    }

    fn skip<'e>(&'e mut self, table: &'e str, migration: &'e Migration) -> Step<'e, ()> {
        in_transaction!(self.0, skip(table, migration))
    }
}
