//! What is seen of database queries.

use std::{collections::BTreeSet, fs};

use bosun::testing::Postgres;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;

use super::{
    collector::{Collector, assert_has, hex},
    debug::{debug_port, render, report_of, under_load},
};
use crate::postgres::{path, query, spawn_with};

#[tokio::test]
async fn a_query_has_a_span_a_duration_and_if_slow_a_log_line_and_none_has_its_values() {
    let (postgres, collector) = (Postgres::start().unwrap(), Collector::start("grpc").await);
    let vars = collector.vars(&[("BOSUN_SLOW_QUERY", "200ms")]);
    let mut service = spawn_with(postgres.url(), &vars).ready().await;
    let slow = format!("GET {}", path("SELECT 'hunter2' FROM pg_sleep(0.2)"));
    let mut client = service.http1().await;
    for _ in 0..2 {
        client.begin(&slow, &["x-request-id: slow"]).await.unwrap();
        client.reply().await.unwrap().ok();
    }
    query(&service, "SELECT 'hunter2' FROM nowhere")
        .await
        .problem(500);
    assert_eq!(service.get("/sum/31337/2").await.ok(), "31339");

    let metrics = service.scrape().await;
    let count = |labels| metrics.sum("db_client_operation_duration_seconds_count", labels);
    let slow_text = "SELECT ? FROM pg_sleep(?)";
    assert_eq!(count(&[r#"db_system_name="postgresql""#]), 6.0);
    assert_eq!(
        count(&[r#"db_query_text="SELECT ? FROM pg_sleep(?)""#]),
        2.0
    );
    assert_eq!(count(&[r#"error_type="42P01""#, "SELECT nowhere"]), 1.0);
    service.stop().await;

    let lines = service.lines("slow query");
    assert_eq!(lines.len(), 1, "the second is left out");
    assert!(lines[0]["statement"] == slow_text && lines[0]["request_id"] == "slow");

    let received = collector.take();
    let request = received.span("GET /sum/{a}/{b}");
    for name in ["BEGIN", "SELECT", "COMMIT"] {
        let span = received.span(name);
        assert_eq!(span.kind(), SpanKind::Client);
        assert_eq!(hex(&span.parent_span_id), hex(&request.span_id));
    }
    let wanted = [
        ("db.system.name", "postgresql"),
        ("db.namespace", "postgres"),
        ("db.query.text", "SELECT ? FROM nowhere"),
        ("db.response.status_code", "42P01"),
        ("error.type", "42P01"),
        ("server.port", "5432"),
    ];
    assert_has(&received.span("SELECT nowhere").attributes, &wanted);
    let mut spans = received.spans();
    spans.retain(|span| span.kind() == SpanKind::Client);
    let seen = format!("{spans:?}{}{}", metrics.0, lines[0]);
    assert!(!seen.contains("hunter2") && !seen.contains("31337 +"));

    let types = metrics.0.lines().filter_map(|l| l.strip_prefix("# TYPE "));
    let served = types.filter_map(|line| line.split(' ').next());
    let docs = fs::read_to_string(xtask::root().join("docs/postgres.md")).unwrap();
    let rows = docs.split_once("| Metric |").unwrap().1.lines().skip(2);
    let listed = rows.map_while(|row| row.split('`').nth(1));
    let served = served.filter(|name| name.contains("db_"));
    assert_eq!(BTreeSet::from_iter(listed), BTreeSet::from_iter(served));
}

#[tokio::test]
async fn chromium_names_a_full_pool_and_lists_the_dearest_statement_first() {
    let postgres = Postgres::start().unwrap();
    let service = spawn_with(postgres.url(), &[]).ready().await;
    query(&service, "SELECT 'cheap'").await.ok();
    let dear = path("SELECT pg_sleep(0.05)::text AS %22%3Cb%3E%22");
    let (report, page) = under_load(&service, 12, &dear, async {
        let report = report_of(&service, "database").await;
        (
            report,
            render(debug_port(&service).await, "/debug/threads").await,
        )
    })
    .await;
    assert_eq!(
        report["bottleneck"]["subject"],
        report["databases"][0]["name"]
    );
    assert_eq!(report["statements"][1]["text"], "SELECT ?");
    let (drawn, _script) = page.split_once("<script>").unwrap();
    for part in [
        "Dearest statements",
        "<code>SELECT pg_sleep(?)::text AS \"&lt;b&gt;\"</code>",
        " of 4",
    ] {
        assert!(drawn.contains(part), "{part} in {drawn}");
    }
}
