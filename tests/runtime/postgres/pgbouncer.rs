//! Behind PgBouncer.

use std::{
    cell::Cell,
    fs,
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    path::Path,
    process::{Child, Stdio},
};

use bosun::{postgres::Pool, testing::Postgres};
use futures_util::future::join_all;
use sqlx::{AssertSqlSafe, Column, Executor, Row, postgres::PgRow};
use tempfile::TempDir;
use tokio::net::TcpStream;
use xtask::tools::{
    self,
    Pgbouncer::{self as Version, V1_18, V1_24},
};

use super::{
    SLEEPING, administer, await_processes, migrate, only_abandoned_queries_stop,
    pool::{nothing_is_left_on_a_connection, one_connection, open},
    query, socket_folder, spawn, spawn_with,
};
use crate::support::{Tls, eventually};

const TRANSACTIONS: &str = "pool_mode = transaction\ndefault_pool_size = 2";
const ROOMY: &str = "pool_mode = transaction";

struct PgBouncer {
    child: Child,
    port: u16,
    url: String,
    folder: TempDir,
}

impl PgBouncer {
    /// With its defaults, but for `settings`.
    async fn start(postgres: &Postgres, version: Version, settings: &str) -> Self {
        let folder = tempfile::tempdir_in("/tmp").unwrap();
        let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr();
        let port = free.unwrap().port();
        let config = format!(
            "[databases]\npostgres = host={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = scram-sha-256\n\
             auth_file = users\n{settings}\n",
            socket_folder(postgres)
        );
        fs::write(folder.path().join("config"), config).unwrap();
        fs::write(folder.path().join("users"), "\"postgres\" \"hunter2\"\n").unwrap();
        share(folder.path());
        let mut command = tools::pgbouncer(version).unwrap();
        command.arg("config").current_dir(folder.path());
        command.stderr(fs::File::create(folder.path().join("log")).unwrap());
        let pgbouncer = Self {
            child: command.stdin(Stdio::null()).spawn().unwrap(),
            url: format!("postgres://postgres:hunter2@127.0.0.1:{port}/postgres"),
            port,
            folder,
        };
        eventually(async || TcpStream::connect(("127.0.0.1", port)).await.is_ok()).await;
        pgbouncer
    }

    async fn pool(&self) -> Pool {
        let url = self.url.as_str().into();
        bosun::postgres::connect(&url).await.unwrap()
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("PgBouncer's log:\n{}", self.log());
        }
    }
}

/// Lets another user read a folder's files.
fn share(folder: &Path) {
    let files = fs::read_dir(folder)
        .unwrap()
        .map(|file| file.unwrap().path());
    for path in files.chain([folder.to_owned()]) {
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }
}

#[tokio::test]
async fn every_query_gets_its_own_answer_in_each_mode() {
    let postgres = Postgres::start().unwrap();
    let ignoring = format!("{TRANSACTIONS}\nignore_startup_parameters = options");
    let in_turn = format!("{TRANSACTIONS}\nserver_round_robin = 1");
    let untracked = format!("{TRANSACTIONS}\nmax_prepared_statements = 0");
    for (version, settings, found) in [
        (V1_18, "", "in session mode"),
        (V1_18, TRANSACTIONS, "that does not track"),
        (V1_18, &ignoring, "that does not track"),
        (V1_18, &in_turn, "that does not track"),
        (V1_24, "", "in session mode"),
        (V1_24, TRANSACTIONS, "that tracks"),
        (V1_24, &ignoring, "that tracks"),
        (V1_24, &untracked, "that does not track"),
    ] {
        let pgbouncer = PgBouncer::start(&postgres, version, settings).await;
        let url = format!(
            "{}?application_name=orders&statement-cache-capacity=5",
            pgbouncer.url
        );
        let service = spawn(&url).ready().await;
        assert_eq!(service.probe("/readyz").await, 200);
        let caller = async |caller: i32| {
            let mut client = service.http1().await;
            for b in 0..50 {
                let a = (caller + b) % 7 * 1000;
                let reply = client.get(&format!("/sum/{a}/{b}")).await;
                assert_eq!(reply.ok(), (a + b).to_string(), "{settings}");
            }
        };
        join_all((0..8).map(caller)).await;
        query(&service, "SELECT nonsense").await.problem(500);
        let name = query(&service, "SHOW application_name").await;
        assert!(name.ok().starts_with("orders"));
        service.mentioned(&format!("behind a pooler {found}")).await;
    }
}

#[tokio::test]
async fn readiness_ignores_a_busy_pool_and_follows_the_server() {
    let postgres = Postgres::start().unwrap();
    let pgbouncer = PgBouncer::start(&postgres, V1_18, TRANSACTIONS).await;
    let service = spawn(&pgbouncer.url).ready().await;
    let mut holder = administer(&postgres, &["SELECT pg_advisory_lock(1)"]).await;
    let mut waiting = Vec::new();
    for _ in 0..4 {
        waiting.push(
            service
                .ask("/sql/SELECT%20pg_advisory_xact_lock(1)::text")
                .await,
        );
    }
    // A check that finds no server free leaves, and the next logs in again.
    let logins = || pgbouncer.log().matches("login attempt").count();
    eventually(async || logins() >= 5).await;
    let before = logins();
    eventually(async || logins() >= before + 2).await;
    holder
        .execute("SELECT pg_advisory_unlock(1)")
        .await
        .unwrap();
    for mut client in waiting {
        client.reply().await.unwrap().ok();
    }
    assert!(service.lines("readiness check fails").is_empty());

    drop(postgres);
    eventually(async || service.probe("/readyz").await == 503).await;
    query(&service, "SELECT ''").await.assert_refused();
}

#[tokio::test]
async fn an_abandoned_query_stops_on_the_server_and_no_other_does() {
    let postgres = Postgres::start().unwrap();
    for (version, settings) in [(V1_18, ROOMY), (V1_24, ROOMY), (V1_24, "")] {
        let pgbouncer = PgBouncer::start(&postgres, version, settings).await;
        only_abandoned_queries_stop(&postgres, &pgbouncer.url).await;
    }
}

#[tokio::test]
async fn a_connection_never_comes_back_with_a_transaction_open_or_a_reply_unread() {
    let postgres = Postgres::start().unwrap();
    for version in [V1_18, V1_24] {
        let pgbouncer = PgBouncer::start(&postgres, version, TRANSACTIONS).await;
        nothing_is_left_on_a_connection(&pgbouncer.url).await;
    }
}

#[tokio::test]
async fn a_pooler_with_one_session_to_spare_is_enough() {
    let postgres = Postgres::start().unwrap();
    let pgbouncer = PgBouncer::start(&postgres, V1_24, "default_pool_size = 2").await;
    let service = spawn(&pgbouncer.url).ready().await;
    assert_eq!(service.get("/sum/1/1").await.ok(), "2");
}

#[tokio::test]
async fn plain_sqlx_is_refused_where_it_could_run_another_clients_statement() {
    let postgres = Postgres::start().unwrap();
    for (version, is_safe) in [(V1_18, false), (V1_24, true)] {
        let pgbouncer = PgBouncer::start(&postgres, version, TRANSACTIONS).await;
        let pool = pgbouncer.pool().await;
        assert_eq!(pool.plain().await.is_ok(), is_safe);
        let mut connection = pool.acquire().await.unwrap();
        assert_eq!(connection.plain().await.is_ok(), is_safe);
        connection.begin().await.unwrap().plain().await.unwrap();
    }
}

#[tokio::test]
async fn a_tracking_pooler_keeps_the_plans_and_changes_no_result() {
    let postgres = Postgres::start().unwrap();
    let schema = [
        "CREATE TYPE role AS ENUM ('admin')",
        "CREATE DOMAIN code AS varchar(9)",
        "CREATE TABLE t (n int, \"a \"\"b\" code, role role, tags text[], bits bit(2), at point)",
        "INSERT INTO t SELECT n, 'x' || n, 'admin', '{a}', '10', '1,2' FROM generate_series(1, 50) n",
    ];
    let mut direct = administer(&postgres, &schema).await;
    let pgbouncer =
        PgBouncer::start(&postgres, V1_24, &format!("{ROOMY}\ndefault_pool_size = 1")).await;
    let (_service, pool) = open(&pgbouncer.url, one_connection()).await;
    let show = |rows: Vec<PgRow>| {
        let cell = |row: &PgRow, column: &sqlx::postgres::PgColumn| {
            let bytes = row.try_get_raw(column.ordinal()).unwrap().as_bytes().ok();
            format!("{} {} {bytes:?}", column.name(), column.type_info())
        };
        let cells = |row: &PgRow| Vec::from_iter(row.columns().iter().map(|one| cell(row, one)));
        Vec::from_iter(rows.iter().map(cells))
    };
    for (sql, is_kept) in [
        (
            "SELECT * FROM t WHERE n > $1 ORDER BY n DESC; -- the end",
            true,
        ),
        (
            "SELECT $1 + 1, NULL AS nothing, 'text' AS t, ROW(1, 2)",
            true,
        ),
        (
            "SELECT n FROM t WHERE n > $1 ORDER BY -n LIMIT 3 FOR UPDATE SKIP LOCKED",
            true,
        ),
        ("UPDATE t SET n = n WHERE n = $1 RETURNING *", true),
        (
            "WITH a AS (SELECT n FROM t) SELECT max(n) + $1 FROM a",
            true,
        ),
        (
            "SELECT a.n, b.n FROM t a JOIN t b ON b.n = a.n + 1 WHERE a.n = $1",
            false,
        ),
        (
            "WITH a AS (UPDATE t SET n = n WHERE n = $1 RETURNING n) TABLE a",
            false,
        ),
    ] {
        // The guard is first tried inside a transaction, which must survive a refusal.
        let query = || sqlx::query(sql).bind(7);
        let want = show(query().fetch_all(&mut direct).await.unwrap());
        let mut transaction = pool.begin().await.unwrap();
        for _ in 0..3 {
            assert_eq!(
                show(query().fetch_all(&mut *transaction).await.unwrap()),
                want
            );
        }
        transaction.commit().await.unwrap();
        for _ in 0..10 {
            assert_eq!(show(query().fetch_all(&pool).await.unwrap()), want);
        }
        let runs = "SELECT coalesce(sum(generic_plans + custom_plans), 0)::int \
                    FROM pg_prepared_statements WHERE strpos(statement, $1) > 0";
        let runs = sqlx::query_scalar::<_, i32>(runs).bind(sql.split(';').next());
        let runs = runs.persistent(false).fetch_one(&pool).await.unwrap();
        assert_eq!(runs, if is_kept { 12 } else { 0 }, "{sql}");
    }
}

#[tokio::test]
async fn a_type_that_the_user_may_read_but_not_name_is_read_each_time() {
    let postgres = Postgres::start().unwrap();
    let schema = [
        "CREATE SCHEMA hidden",
        "CREATE TYPE hidden.colour AS ENUM ('red')",
        "CREATE TABLE paint AS SELECT 'red'::hidden.colour AS colour",
        "CREATE ROLE app",
        "GRANT SELECT ON paint TO app",
        "ALTER ROLE postgres SET role = app",
    ];
    administer(&postgres, &schema).await;
    let pgbouncer = PgBouncer::start(&postgres, V1_24, TRANSACTIONS).await;
    let pool = pgbouncer.pool().await;
    for _ in 0..5 {
        let row = sqlx::query("SELECT colour FROM paint")
            .fetch_one(&pool)
            .await;
        assert_eq!(row.unwrap().get_unchecked::<&str, _>(0), "red");
    }
}

#[tokio::test]
async fn a_cancellation_waits_its_turn_in_a_full_pooler() {
    let postgres = Postgres::start().unwrap();
    let mut observer = administer(&postgres, &[]).await;
    let settings = format!("{ROOMY}\ndefault_pool_size = 1");
    let pgbouncer = PgBouncer::start(&postgres, V1_24, &settings).await;
    let pool = pgbouncer.pool().await;
    let mut abandoned = pool.execute("SELECT pg_sleep(600)");
    tokio::select! {
        _ = &mut abandoned => panic!("it ended"),
        () = await_processes(&mut observer, SLEEPING, 1) => drop(abandoned),
    }
    pool.execute("SELECT pg_sleep(3)").await.unwrap();
    await_processes(&mut observer, SLEEPING, 0).await;
}

/// Each value says which column it is from, and the bytes of each type are valid as another.
#[tokio::test]
async fn during_migrations_each_answer_is_the_right_row_or_an_error() {
    const QUERIES: [&str; 3] = [
        "SELECT * FROM users WHERE id = $1",
        "SELECT id, credit, email FROM users WHERE id = $1",
        "UPDATE users SET id = id WHERE id = $1 RETURNING *",
    ];
    let schema = [
        "DROP TABLE IF EXISTS users",
        "CREATE TABLE users (id int, name text, email varchar(20), hash text, credit int)",
        "INSERT INTO users SELECT n, 'name', 'email', 'hash', 100 FROM generate_series(0, 7) n",
    ];
    let postgres = Postgres::start().unwrap();
    // A server connection that is used once meets every statement for the first time.
    let churning = format!("{ROOMY}\nserver_lifetime = 0");
    for (version, settings) in [(V1_18, ROOMY), (V1_24, ROOMY), (V1_24, &churning)] {
        let mut owner = administer(&postgres, &schema).await;
        let pgbouncer = PgBouncer::start(&postgres, version, settings).await;
        let (pool, is_done) = (pgbouncer.pool().await, Cell::new(false));
        let read = async |id: i32, sql| {
            let query = sqlx::query(sql).bind(id);
            let row = match id % 2 {
                0 => query.fetch_one(&pool).await?,
                _ => query.fetch_one(&mut *pool.begin().await?).await?,
            };
            assert_eq!(row.get::<i32, _>("id"), id);
            assert_eq!(row.get::<&str, _>("email"), "email");
            let credit = row.try_get::<i32, _>("credit").map(|credit| credit as f32);
            assert_eq!(credit.unwrap_or_else(|_| row.get("credit")), 100.0);
            Ok::<_, sqlx::Error>(row)
        };
        let rows = Cell::new(0);
        let reader = async |id: i32| {
            while !is_done.get() {
                for sql in QUERIES {
                    rows.set(rows.get() + usize::from(read(id, sql).await.is_ok()));
                }
            }
        };
        let migrator = async {
            for change in [
                "DROP name",
                "ALTER credit TYPE real",
                "ALTER email TYPE varchar(30)",
                "DROP email, ADD email text DEFAULT 'email'",
                "ALTER credit TYPE int",
                "ADD newest int",
                "ALTER id SET NOT NULL",
            ] {
                let enough = rows.get() + 100;
                eventually(async || rows.get() > enough).await;
                // Queries pile up behind the lock, so the pooler opens more server connections.
                let sql = format!("ALTER TABLE users {change}; SELECT pg_sleep(0.2)");
                owner.execute(AssertSqlSafe(sql)).await.unwrap();
            }
            is_done.set(true);
        };
        tokio::join!(join_all((0..8).map(reader)), migrator);
        // No error outlasts the migration.
        for (id, sql) in (0..8).flat_map(|id| QUERIES.map(|sql| (id, sql))) {
            let row = read(id, sql).await.unwrap();
            assert_eq!(row.try_column("newest").is_ok(), sql.contains('*'));
        }
    }
}

#[tokio::test]
async fn overlapping_migrations_take_turns_and_leave_no_lock() {
    for version in [V1_18, V1_24] {
        let postgres = Postgres::start().unwrap();
        let pgbouncer = PgBouncer::start(&postgres, version, TRANSACTIONS).await;
        let jobs = [(); 4].map(|()| migrate(&pgbouncer.url, "1 2 3 10 11"));
        for mut job in jobs {
            assert_eq!(job.exit().await.code(), Some(0), "{}", job.output());
        }
        let mut direct = migrate(postgres.url(), "1 2 3 10 11 12");
        assert_eq!(direct.exit().await.code(), Some(0));
    }
}

#[tokio::test]
async fn tls_is_checked_as_sslmode_says() {
    let (postgres, tls, other) = (Postgres::start().unwrap(), Tls::new(), Tls::new());
    share(tls.folder.path());
    let settings = format!(
        "{TRANSACTIONS}\nclient_tls_sslmode = verify-ca\nclient_tls_cert_file = {}\n\
         client_tls_key_file = {}\nclient_tls_ca_file = {}",
        tls.cert_file, tls.key_file, other.ca_file
    );
    let pgbouncer = PgBouncer::start(&postgres, V1_24, &settings).await;
    let (right, wrong) = (&tls.ca_file, &other.ca_file);
    for (host, parameters, works) in [
        (
            "localhost",
            format!("verify-full&sslrootcert={right}"),
            true,
        ),
        ("db.test", format!("verify-full&sslrootcert={right}"), false),
        (
            "localhost",
            format!("verify-full&sslrootcert={wrong}"),
            false,
        ),
        ("db.test", "require".into(), true),
        ("db.test", "allow".into(), true),
        ("localhost", "disable".into(), false),
    ] {
        let url = format!(
            "postgres://postgres:hunter2@{host}:{}/postgres?hostaddr=127.0.0.1&sslcert={}\
             &sslkey={}&sslmode={parameters}",
            pgbouncer.port, other.cert_file, other.key_file
        );
        let service = spawn_with(&url, &[]).ready().await;
        let status = query(&service, "SELECT ''").await.status;
        assert_eq!(status, if works { 200 } else { 503 }, "{host} {parameters}");
        eventually(async || service.probe("/readyz").await == status).await;
        assert!(!service.output().contains("db.test"));
    }
}
