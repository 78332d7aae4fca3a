//! Behind PgBouncer.

use std::{
    fs,
    net::TcpListener,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::Path,
    process::{Child, Command, Stdio},
};

use bosun::testing::Postgres;
use futures_util::future::join_all;
use sqlx::{Column, Executor, Row, postgres::PgRow};
use tempfile::TempDir;
use tokio::net::TcpStream;
use xtask::tools;

use super::{PROGRAM, administer, migrate, query, socket_folder, spawn};
use crate::support::{Lab, Tls, command, eventually};

const TRANSACTIONS: &str = "pool_mode = transaction\ndefault_pool_size = 2";
/// PgBouncer refuses to run as root, and this user owns the server's socket then.
const NOBODY: u32 = 65534;

struct PgBouncer {
    child: Child,
    port: u16,
    url: String,
    folder: TempDir,
}

impl PgBouncer {
    /// With its defaults, but for `settings`.
    async fn start(postgres: &Postgres, settings: &str) -> Self {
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
        let mut command = Command::new(tools::pgbouncer().unwrap());
        command.arg("config").current_dir(folder.path());
        command.stderr(fs::File::create(folder.path().join("log")).unwrap());
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        let pgbouncer = Self {
            child: command.stdin(Stdio::null()).spawn().unwrap(),
            url: format!("postgres://postgres:hunter2@127.0.0.1:{port}/postgres"),
            port,
            folder,
        };
        eventually(async || TcpStream::connect(("127.0.0.1", port)).await.is_ok()).await;
        pgbouncer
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
    for settings in ["", TRANSACTIONS, &ignoring] {
        let pgbouncer = PgBouncer::start(&postgres, settings).await;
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
        assert_eq!(
            query(&service, "SHOW application_name").await.ok(),
            "orders"
        );
    }
}

#[tokio::test]
async fn readiness_ignores_a_busy_pool_and_follows_the_server() {
    let postgres = Postgres::start().unwrap();
    let pgbouncer = PgBouncer::start(&postgres, TRANSACTIONS).await;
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
async fn a_commands_pool_works_there_too() {
    let postgres = Postgres::start().unwrap();
    let pgbouncer = PgBouncer::start(&postgres, TRANSACTIONS).await;
    let url = pgbouncer.url.as_str().into();
    let pool = bosun::postgres::connect(&url).await.unwrap();
    let caller = async |a: i32| {
        for b in 0..20 {
            let sum = sqlx::query_scalar::<_, i32>("SELECT $1 + $2")
                .bind(a)
                .bind(b);
            assert_eq!(sum.fetch_one(&pool).await.unwrap(), a + b);
        }
    };
    join_all((0..8).map(caller)).await;
}

#[tokio::test]
async fn a_row_is_read_by_the_columns_that_it_has_after_a_migration() {
    let postgres = Postgres::start().unwrap();
    let schema = [
        "CREATE TYPE role AS ENUM ('admin')",
        "CREATE TABLE users (name text, email text, hash text, credit int, role role)",
        "INSERT INTO users VALUES ('Ada', 'ada@example.com', 'secret', 100, 'admin')",
    ];
    let mut owner = administer(&postgres, &schema).await;
    let pgbouncer = PgBouncer::start(&postgres, TRANSACTIONS).await;
    let url = pgbouncer.url.as_str().into();
    let pool = bosun::postgres::connect(&url).await.unwrap();
    // One connection, which remembers the statement.
    let mut connection = pool.acquire().await.unwrap();
    let mut read = async || -> PgRow {
        let query = sqlx::query("SELECT * FROM users");
        query.fetch_one(&mut *connection).await.unwrap()
    };
    assert_eq!(read().await.get::<&str, _>("email"), "ada@example.com");

    owner.execute("ALTER TABLE users DROP name").await.unwrap();
    let row = read().await;
    assert_eq!(row.get::<&str, _>("email"), "ada@example.com");
    assert!(row.try_get::<&str, _>("name").is_err());

    let retype = "ALTER TABLE users ALTER credit TYPE real";
    owner.execute(retype).await.unwrap();
    let row = read().await;
    assert!(row.try_get::<i32, _>("credit").is_err());
    assert_eq!(row.get::<f32, _>("credit"), 100.0);
    assert_eq!(row.column("role").type_info().to_string(), "role");
}

#[tokio::test]
async fn overlapping_migrations_take_turns_and_leave_no_lock() {
    let postgres = Postgres::start().unwrap();
    let pgbouncer = PgBouncer::start(&postgres, TRANSACTIONS).await;
    let jobs = [(); 4].map(|()| migrate(&pgbouncer.url, "1 2 3 10 11"));
    for mut job in jobs {
        assert_eq!(job.exit().await.code(), Some(0), "{}", job.output());
    }
    let mut direct = migrate(postgres.url(), "1 2 3 10 11 12");
    assert_eq!(direct.exit().await.code(), Some(0));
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
    let pgbouncer = PgBouncer::start(&postgres, &settings).await;
    let (right, wrong) = (&tls.ca_file, &other.ca_file);
    for (host, parameters, works) in [
        (
            "localhost",
            format!("verify-full&sslrootcert={right}"),
            true,
        ),
        ("db.test", format!("verify-full&sslrootcert={right}"), false),
        ("db.test", format!("verify-ca&sslrootcert={right}"), true),
        ("localhost", format!("verify-ca&sslrootcert={wrong}"), false),
        ("localhost", format!("require&sslrootcert={wrong}"), false),
        ("db.test", "require".into(), true),
        ("db.test", "allow".into(), true),
        ("localhost", "disable".into(), false),
    ] {
        let url = format!(
            "postgres://postgres:hunter2@{host}:{}/postgres?hostaddr=127.0.0.1&sslcert={}\
             &sslkey={}&sslmode={parameters}",
            pgbouncer.port, other.cert_file, other.key_file
        );
        // The system trusts the server's authority, which must not stand in for `sslrootcert`.
        let vars = [("APP_DATABASE_URL", &*url), ("SSL_CERT_FILE", right)];
        let service = Lab::spawn(command(PROGRAM, &vars));
        let service = service.ready().await;
        let status = query(&service, "SELECT ''").await.status;
        assert_eq!(status, if works { 200 } else { 503 }, "{host} {parameters}");
        eventually(async || service.probe("/readyz").await == status).await;
        assert!(!service.output().contains("db.test"));
    }
}
