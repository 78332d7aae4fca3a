//! A service on a real PostgreSQL.

mod direct;
mod faults;
mod pgbouncer;
mod pool;
mod reactors;
mod wire;

use bosun::testing::Postgres;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};

use crate::support::{Lab, Reply, Vars, command, eventually};

const PROGRAM: &str = env!("CARGO_BIN_EXE_database");

fn spawn(url: &str) -> Lab {
    spawn_with(url, &[("BOSUN_LOG_FILTER", "info,sqlx=trace")])
}

pub(crate) fn spawn_with(url: &str, more: Vars) -> Lab {
    let vars = [("APP_DATABASE_URL", url), ("APP_OWNER", "tests")];
    Lab::spawn(command(PROGRAM, &[&vars, more].concat()))
}

/// Gives the command no setting but the URL.
fn migrate(url: &str, versions: &str) -> Lab {
    let mut command = command(PROGRAM, &[("APP_DATABASE_URL", url)]);
    command.arg("migrate").args(versions.split(' '));
    Lab::spawn(command)
}

/// Has the service run a statement.
pub(crate) async fn query(service: &Lab, sql: &str) -> Reply {
    service.get(&path(sql)).await
}

pub(crate) fn path(sql: &str) -> String {
    format!("/sql/{}", sql.replace(' ', "%20"))
}

/// Waits until the server has this many processes that meet a condition.
async fn await_processes(observer: &mut PgConnection, condition: &str, count: i64) {
    eventually(async || processes(observer, condition).await == count).await;
}

async fn processes(observer: &mut PgConnection, condition: &str) -> i64 {
    let sql = format!("SELECT count(*) FROM pg_stat_activity WHERE {condition}");
    let query = sqlx::query_scalar(AssertSqlSafe(sql));
    query.fetch_one(observer).await.unwrap()
}

const SLEEPING: &str = "wait_event = 'PgSleep'";
const LOCKED_OUT: &str = "wait_event_type = 'Lock'";

/// Callers leave while they, a caller who stays and work under `finish` all run one statement.
async fn only_abandoned_queries_stop(postgres: &Postgres, url: &str) {
    const INSERT: &str = "INSERT INTO done SELECT 1 FROM pg_advisory_xact_lock_shared(1)";
    let schema = [
        "DROP TABLE IF EXISTS done",
        "CREATE TABLE done (n int)",
        "SELECT pg_advisory_lock(1)",
    ];
    let mut holder = administer(postgres, &schema).await;
    let service = spawn_with(url, &[("APP_CONNECTIONS", "12")]).ready().await;
    let mut staying = service.ask(&path(INSERT)).await;
    let mut leaving = vec![service.ask(&path(INSERT).replace("/sql", "/finish")).await];
    for _ in 0..10 {
        leaving.push(service.ask(&path(INSERT)).await);
    }
    await_processes(&mut holder, LOCKED_OUT, 12).await;
    drop(leaving);
    await_processes(&mut holder, LOCKED_OUT, 2).await;
    assert_eq!(query(&service, "SELECT 'free'").await.ok(), "free");

    (holder.execute("SELECT pg_advisory_unlock(1)").await).unwrap();
    staying.reply().await.unwrap().ok();
    let count = "SELECT count(*)::text FROM done";
    eventually(async || query(&service, count).await.ok() == "2").await;
}

/// Runs statements as the superuser, on a connection that it returns.
async fn administer(postgres: &Postgres, statements: &[&str]) -> PgConnection {
    let mut connection = PgConnection::connect(postgres.url()).await.unwrap();
    for &sql in statements {
        connection.execute(AssertSqlSafe(sql)).await.unwrap();
    }
    connection
}

fn socket_folder(postgres: &Postgres) -> &str {
    postgres.url().split_once("?host=").unwrap().1
}
