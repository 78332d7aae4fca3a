//! With nothing between the service and the server.

use std::{fs, net::TcpListener, os::unix::fs::symlink, process::Command};

use bosun::testing::Postgres;
use futures_util::future::join_all;
use xtask::{step::Run, tools};

use super::{administer, migrate, query, socket_folder, spawn, spawn_with};
use crate::support::eventually;

const READ_ONLY: [&str; 2] = [
    "ALTER SYSTEM SET default_transaction_read_only = on",
    "SELECT pg_reload_conf()",
];

#[tokio::test]
async fn no_part_of_the_url_is_logged_and_one_that_cannot_be_honoured_stops_the_start() {
    let postgres = Postgres::start().unwrap();
    let url = |more| format!("{}&{more}", postgres.url());
    let mut working = spawn(&url("sslpassword=hunter2&password=hunter2"))
        .ready()
        .await;
    let prepared = "SELECT count(*)::text FROM pg_prepared_statements";
    assert_eq!(query(&working, prepared).await.ok(), "1");
    working.stop().await;
    let mut outputs = vec![working.output()];

    for wrong in ["user=hunter2", "dbname=hunter2"] {
        let mut service = spawn(&url(wrong)).ready().await;
        assert_eq!(service.probe("/readyz").await, 503);
        query(&service, "SELECT ''").await.assert_refused();
        service.stop().await;
        let mut job = migrate(&url(wrong), "1");
        assert_eq!(job.exit().await.code(), Some(1));
        assert!(job.output().contains("(hidden) does not exist"));
        outputs.extend([service.output(), job.output()]);
    }

    let mut refused = spawn(&url("password=hunter2&target_session_attrs=read-write"));
    assert_eq!(refused.exit().await.code(), Some(1));
    assert!(
        refused
            .output()
            .contains("target_session_attrs, which sqlx cannot honour")
    );
    for output in outputs.into_iter().chain([refused.output()]) {
        assert!(!output.contains("hunter2") && !output.contains(socket_folder(&postgres)));
    }
}

#[tokio::test]
async fn a_variable_that_asks_for_a_check_is_never_passed_over() {
    let postgres = Postgres::start().unwrap();
    for (variable, cause) in [
        (
            ("PGSSLMODE", "verify_full"),
            "PGSSLMODE has an unknown sslmode",
        ),
        (("PGSSLMODE", "verify-ca"), "use sslmode=verify-full"),
        (
            ("PGCHANNELBINDING", "require"),
            "PGCHANNELBINDING has channel_binding",
        ),
    ] {
        let mut service = spawn_with(postgres.url(), &[variable]);
        assert_eq!(service.exit().await.code(), Some(1));
        assert!(service.output().contains(cause), "{}", service.output());
    }
}

#[tokio::test]
async fn a_migration_says_why_it_cannot_connect() {
    let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr();
    let mut job = migrate(&format!("postgres://{}", free.unwrap()), "1");
    assert_eq!(job.exit().await.code(), Some(1));
    assert!(
        job.output().contains("Connection refused"),
        "{}",
        job.output()
    );
}

#[tokio::test]
async fn the_previous_release_migrates_with_a_warning() {
    let postgres = Postgres::start().unwrap();
    for (versions, code, newer) in [
        ("1 3", 0, None),
        ("1 2 3 4", 0, None),
        ("1 3", 0, Some("[2, 4]")),
        ("1 2 3", 0, Some("[4]")),
        ("1 2 3 4", 0, None),
        ("2 3 4", 1, None),
    ] {
        let mut job = migrate(postgres.url(), versions);
        assert_eq!(job.exit().await.code(), Some(code), "{versions}");
        let warnings = job.lines("the database has migrations of a newer release");
        let warned = warnings
            .first()
            .map(|line| line["versions"].as_str().unwrap());
        assert_eq!(warned, newer, "{versions}");
    }
}

#[tokio::test]
async fn after_a_failover_writes_are_unavailable_and_then_reach_the_new_primary() {
    let (old, new) = (Postgres::start().unwrap(), Postgres::start().unwrap());
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    let name = folder.path().join("primary");
    symlink(socket_folder(&old), &name).unwrap();
    for server in [&old, &new] {
        administer(server, &["CREATE TABLE orders (n int)"]).await;
    }
    let url = format!(
        "postgres://postgres@localhost/postgres?host={}",
        name.display()
    );
    let service = spawn(&url).ready().await;
    let write =
        async |service| query(service, "INSERT INTO orders SELECT 1 FROM pg_sleep(0.05)").await;
    let all_write = async |service| {
        let replies = join_all((0..4).map(|_| write(service))).await;
        assert!(
            replies
                .iter()
                .all(|reply| matches!(reply.status, 200 | 503))
        );
        replies.iter().all(|reply| reply.status == 200)
    };
    assert!(all_write(&service).await);

    administer(&old, &READ_ONLY).await;
    eventually(async || !all_write(&service).await).await;
    // This one has never seen a primary.
    let late = spawn(&url).ready().await;
    for service in [&service, &late] {
        write(service).await.assert_refused();
        assert_eq!(query(service, "SELECT 'read'").await.ok(), "read");
        assert_eq!(service.probe("/readyz").await, 200);
    }

    fs::remove_file(&name).unwrap();
    symlink(socket_folder(&new), &name).unwrap();
    // It moves with no further write to prompt it.
    let is_read_only = "SHOW transaction_read_only";
    eventually(async || query(&service, is_read_only).await.ok() == "off").await;
    for service in [&service, &late] {
        eventually(async || all_write(service).await).await;
    }
}

#[tokio::test]
async fn a_lost_connection_is_unavailable_and_a_bad_query_is_not() {
    let postgres = Postgres::start().unwrap();
    let service = spawn(postgres.url()).ready().await;
    let terminate = "SELECT pg_terminate_backend(pg_backend_pid())::text FROM pg_sleep(0)";
    query(&service, terminate).await.assert_refused();
    query(&service, "SELECT nonsense").await.problem(500);
    query(&service, "SELECT $1::text").await.problem(500);
    assert_eq!(query(&service, "SELECT 'back'").await.ok(), "back");

    let mut waiting = service.ask("/sql/SELECT%20pg_sleep(60)::text").await;
    let sleeping = "SELECT count(*)::text FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    eventually(async || query(&service, sleeping).await.ok() == "1").await;
    drop(postgres);
    waiting.reply().await.unwrap().assert_refused();
}

#[tokio::test]
async fn a_database_that_was_down_at_the_start_is_then_used_directly() {
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    let name = folder.path().join("primary");
    let url = format!(
        "postgres://postgres@localhost/postgres?host={}",
        name.display()
    );
    let service = spawn(&url).ready().await;
    query(&service, "SELECT ''").await.assert_refused();

    let postgres = Postgres::start().unwrap();
    symlink(socket_folder(&postgres), &name).unwrap();
    eventually(async || service.probe("/readyz").await == 200).await;
    let prepared = "SELECT count(*)::text FROM pg_prepared_statements";
    assert_eq!(query(&service, prepared).await.ok(), "1");
}

#[tokio::test]
async fn a_url_reaches_the_same_server_as_the_same_user_as_with_psql() {
    let postgres = Postgres::start().unwrap();
    let folder = socket_folder(&postgres);
    let rules = "local all postgres trust\nlocal all all scram-sha-256\n";
    fs::write(format!("{folder}/pg_hba.conf"), rules).unwrap();
    let setup = [
        "CREATE ROLE \"a b\" LOGIN PASSWORD 'a+b&c'",
        "CREATE DATABASE \"x+y\"",
        "SELECT pg_reload_conf()",
    ];
    administer(&postgres, &setup).await;
    let encoded = folder.replace('/', "%2F");
    for url in [
        format!("postgresql://a%20b:a+b&c@/x+y?host={folder}"),
        format!("postgresql://a%20b@:5432/x%2By?host={folder}&password=a+b%26c"),
        format!("postgres://{encoded}?user=a%20b&password=a%2Bb%26c&dbname=x+y"),
        format!(
            "postgres://nobody:wrong@{encoded}:5432/none?user=a%20b&password=a+b%26c&dbname=x+y"
        ),
        format!("postgres://postgres@?host={folder}&application_name=1+1&"),
    ] {
        let sql = "SELECT concat_ws(' ', user, current_database(), \
                   nullif(nullif(current_setting('application_name'), 'psql'), ''))";
        let initdb = tools::postgres().unwrap().canonicalize().unwrap();
        let mut psql = Command::new(initdb.with_file_name("psql"));
        let want = psql.args(["-XAtwc", sql, &url]).read().unwrap();
        let service = spawn(&url).ready().await;
        assert_eq!(query(&service, sql).await.ok(), want.trim(), "{url}");
    }
}
