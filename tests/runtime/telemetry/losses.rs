//! What a bad collector costs, and that all that is lost is counted.

use futures_util::future::join_all;
use tokio::net::TcpSocket;

use super::collector::{Collector, Mood, PAUSE, PROMPT, PROTOCOLS};
use crate::support::{Lab, eventually};

/// Of two, the busier would ask a client to reconnect.
const ONE_REACTOR: (&str, &str) = ("BOSUN_WORKER_THREADS", "1");

async fn dropped(lab: &Lab, signal: &str, reason: &str) -> usize {
    let labels = [
        format!(r#"signal="{signal}""#),
        format!(r#"reason="{reason}""#),
    ];
    let labels = labels.each_ref().map(String::as_str);
    lab.scrape().await.sum("bosun_otlp_dropped_total", &labels) as usize
}

async fn request_json(lab: &Lab, count: usize) {
    let client = async |_| {
        let mut client = lab.http1().await;
        for _ in 0..count / 4 {
            client.get("/json").await.ok();
        }
    };
    join_all((0..4).map(client)).await;
}

#[tokio::test]
async fn a_batch_is_sent_again_while_the_collector_is_unavailable() {
    for protocol in PROTOCOLS {
        let collector = Collector::start(protocol).await;
        collector.set(Mood::Unavailable);
        let vars = [PROMPT, ("OTEL_EXPORTER_OTLP_TIMEOUT", "60000")];
        let lab = collector.fixture(&vars).await;
        lab.get("/json").await.ok();
        collector.until(|got| got.headers.len() >= 2).await;
        collector.set(Mood::Accepting);
        collector.until(|got| !got.traces.is_empty()).await;
        collector.take().span("GET /json");
    }
}

#[tokio::test]
async fn an_outage_longer_than_the_timeout_loses_nothing_while_the_queue_has_room() {
    let outage = async |protocol| {
        let collector = Collector::start(protocol).await;
        collector.set(Mood::Unavailable);
        let vars = [PROMPT, ("OTEL_EXPORTER_OTLP_TIMEOUT", "1000")];
        let lab = collector.fixture(&vars).await;
        request_json(&lab, 300).await;
        lab.logged("export failing").await;
        collector.set(Mood::Accepting);
        collector.until(|got| got.spans().len() >= 300).await;
        lab.logged("export recovered").await;
        assert_eq!(dropped(&lab, "traces", "failed").await, 0);
    };
    join_all(PROTOCOLS.map(outage)).await;
}

#[tokio::test]
async fn a_silent_collector_holds_up_no_request_no_memory_and_no_exit() {
    for protocol in PROTOCOLS {
        let collector = Collector::start(protocol).await;
        let vars = [
            PROMPT,
            ("OTEL_LOGS_EXPORTER", "otlp"),
            ("OTEL_EXPORTER_OTLP_TIMEOUT", "600000"),
            ("OTEL_BSP_MAX_QUEUE_SIZE", "32"),
        ];
        collector.set(Mood::Silent);
        let mut lab = collector.fixture(&vars).await;
        let mut client = lab.http1().await;
        for _ in 0..300 {
            client.get("/json").await.ok();
        }
        collector.set(Mood::Accepting);
        let is_marker = |span: &_| format!("{span:?}").contains("/plaintext");
        eventually(async || {
            client.get("/plaintext").await.ok();
            collector.peek(|got| got.spans().iter().any(is_marker))
        })
        .await;
        let kept = collector
            .take()
            .spans()
            .into_iter()
            .filter(|s| !is_marker(s));
        let kept = kept.count();
        assert!(
            (32..=160).contains(&kept),
            "{kept}: one queue and four batches"
        );

        collector.set(Mood::Silent);
        drop(client);
        lab.stop().await;
        assert!(lab.logged("export unfinished at exit").await["log_records"].as_u64() > Some(0));
    }
}

#[tokio::test]
async fn a_dead_collector_is_reported_once_and_counted() {
    let unheard = TcpSocket::new_v4().unwrap(); // Bound and not listening, so it refuses.
    unheard.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let endpoint = format!("http://me:hunter2@{}", unheard.local_addr().unwrap());
    for protocol in PROTOCOLS {
        let vars = [
            PROMPT,
            ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &endpoint),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
            ("OTEL_EXPORTER_OTLP_TIMEOUT", "300"),
            ("OTEL_BSP_MAX_QUEUE_SIZE", "2"),
        ];
        let mut lab = Lab::start(&vars).await;
        eventually(async || {
            lab.get("/json").await.ok();
            lab.scrape().await.sum("bosun_otlp_failures_total", &[]) >= 3.0
        })
        .await;
        lab.stop().await;
        assert_eq!(lab.lines("export failing").len(), 1);
        assert!(!lab.output().contains("hunter2"));
    }
}

#[tokio::test]
async fn a_distant_collector_gets_every_span() {
    let collector = Collector::start("grpc").await;
    collector.set(Mood::Distant);
    let mut lab = collector.fixture(&[ONE_REACTOR]).await;
    request_json(&lab, 8000).await;
    lab.stop().await;
    assert_eq!(collector.take().spans().len(), 8000);
}

#[tokio::test]
async fn each_span_and_record_arrives_or_is_counted() {
    let collector = Collector::start("grpc").await;
    collector.set(Mood::Silent);
    let vars = [
        PROMPT,
        ONE_REACTOR,
        ("BOSUN_ACCESS_LOG", "on"),
        ("OTEL_LOGS_EXPORTER", "otlp"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "0"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "20"),
        ("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "7"),
        ("OTEL_BLRP_MAX_QUEUE_SIZE", "20"),
    ];
    let lab = collector.fixture(&vars).await;
    request_json(&lab, 400).await;
    collector.set(Mood::Accepting);
    eventually(async || {
        let lost = dropped(&lab, "traces", "queue_full").await;
        lost > 300 && collector.peek(|got| got.spans().len()) + lost == 400
    })
    .await;
    eventually(async || {
        let lost = dropped(&lab, "logs", "queue_full").await;
        // What the exporter says of itself is not exported.
        let lines = lab
            .output()
            .lines()
            .filter(|line| !line.contains(r#""thread":"otlp""#))
            .count();
        lost > 200 && collector.peek(|got| got.records().len()) + lost == lines
    })
    .await;
    assert!(lab.logged("export queue full").await["count"].as_u64() > Some(0));
    let batches = collector.take().traces;
    assert!(
        batches
            .iter()
            .all(|batch| batch.scope_spans[0].spans.len() <= 7)
    );
}

#[tokio::test]
async fn a_partial_success_is_counted_and_not_sent_again() {
    for protocol in PROTOCOLS {
        let collector = Collector::start(protocol).await;
        collector.set(Mood::Choosy);
        let lab = collector.fixture(&[PROMPT]).await;
        lab.get("/json").await.ok();
        assert_eq!(
            lab.logged("export partly accepted").await["error"],
            "too old"
        );
        assert_eq!(dropped(&lab, "traces", "rejected").await, 1);
        assert_eq!(collector.take().arrivals.len(), 1);
    }
}

#[tokio::test]
async fn a_refusal_is_logged_with_its_message_and_without_the_key() {
    for protocol in PROTOCOLS {
        let collector = Collector::start(protocol).await;
        collector.set(Mood::Refusing);
        let key = ("OTEL_EXPORTER_OTLP_HEADERS", "x-key=Bearer%20hunter2");
        let lab = collector.fixture(&[PROMPT, key]).await;
        lab.get("/orders/1").await.ok();
        let line = lab.logged("export failing").await.to_string();
        assert!(
            line.contains("no tenant has") && !line.contains("hunter2"),
            "{line}"
        );
        eventually(async || dropped(&lab, "traces", "failed").await == 5).await;
    }
}

#[tokio::test]
async fn a_wait_that_the_collector_asks_for_is_kept_and_loses_nothing() {
    let throttled = async |protocol| {
        let collector = Collector::start(protocol).await;
        collector.set(Mood::Throttling);
        let vars = [PROMPT, ("OTEL_EXPORTER_OTLP_TIMEOUT", "1900")];
        let lab = collector.fixture(&vars).await;
        lab.get("/json").await.ok();
        collector.until(|got| !got.arrivals.is_empty()).await;
        collector.set(Mood::Accepting);
        collector.until(|got| !got.traces.is_empty()).await;
        let [first, second] = collector.take().arrivals[..] else {
            panic!("it is sent twice");
        };
        assert!(second - first >= PAUSE, "{protocol}");
        assert_eq!(lab.logged("export paused").await["wait_ms"], 2000);
    };
    join_all(PROTOCOLS.map(throttled)).await;
}

#[tokio::test]
async fn no_message_is_too_large_for_a_collector() {
    for protocol in PROTOCOLS {
        let collector = Collector::start(protocol).await;
        let lab = collector.fixture(&[PROMPT]).await;
        let bulky =
            || collector.peek(|got| got.spans().iter().filter(|s| s.name == "bulky").count());
        lab.get("/bulky/5000000").await.ok();
        lab.get("/bulky/3900000").await.ok();
        eventually(async || bulky() == 1).await;
        assert_eq!(dropped(&lab, "traces", "queue_full").await, 1);

        collector.take();
        collector.set(Mood::Silent);
        for _ in 0..15 {
            lab.get("/bulky/250000").await.ok();
        }
        collector.set(Mood::Accepting);
        eventually(async || bulky() == 15).await;
        assert!(collector.take().sizes.iter().all(|size| *size < 1_000_000));
    }
}

#[tokio::test]
async fn a_web_page_is_no_collector() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let login = axum::Router::new().fallback(async || axum::response::Html("<p>Sign in"));
    tokio::spawn(axum::serve(listener, login).into_future());
    let lab = Lab::start(&[PROMPT, ("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint)]).await;
    lab.get("/json").await.ok();
    lab.mentioned("a web page").await;
    assert_eq!(dropped(&lab, "traces", "failed").await, 1);
}
