//! `/metrics`, the alert rules and the dashboard, as Prometheus itself judges them.

use std::{
    fs::{self, File},
    net::SocketAddr,
    process::{Command, Stdio},
};

use bosun::testing::Postgres;
use serde_json::{Value, json};
use tempfile::TempDir;
use xtask::{root, step::Run, tools};

use crate::postgres;
use crate::support::{GRPC, Lab, eventually, framed, get, message, soon};

const LABELS: [(&str, &str); 3] = [("namespace", "shop"), ("job", "lab"), ("pod", "lab-1")];

/// Some of everything that is counted.
async fn traffic(lab: &Lab) {
    for path in ["/orders/1", "/fail", "/nowhere", "/enqueue/fail"] {
        lab.get(path).await;
    }
    soon(lab.grpc().await.block(message("", 1))).await.unwrap();
    let client = lab.http2().await;
    client.post("/no.Such/Call", &[GRPC], &framed("", 0)).await;
}

#[tokio::test]
async fn promtool_finds_nothing_wrong_with_the_metrics() {
    let lab = Lab::fixture(&[("APP_QUEUE", "on")]).await;
    traffic(&lab).await;
    lab.get(&format!("/relay/{}", lab.addr.port())).await.ok();
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("metrics");
    fs::write(&file, lab.scrape().await.0).unwrap();
    let mut promtool = Command::new(tools::promtool().unwrap());
    promtool.args(["check", "metrics"]);
    let output = promtool.stdin(File::open(file).unwrap()).output().unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
}

#[test]
fn the_alert_rules_pass_their_unit_tests_and_each_has_one() {
    let chart = root().join("charts/service");
    let mut promtool = Command::new(tools::promtool().unwrap());
    promtool.args(["test", "rules"]);
    promtool
        .arg(chart.join("tests/alerts.yaml"))
        .read()
        .unwrap();
    let [rules, tests] = ["files/alerts.yaml", "tests/alerts.yaml"]
        .map(|file| fs::read_to_string(chart.join(file)).unwrap());
    for (_, alert) in rules.lines().filter_map(|l| l.split_once("- alert: ")) {
        assert!(tests.contains(&format!("alertname: {alert}\n")), "{alert}");
    }
}

#[tokio::test]
async fn every_query_of_the_dashboard_and_the_rules_finds_data() {
    // Failed exports are counted only while there is an exporter.
    let collector = super::collector::Collector::start("grpc").await;
    let lab = collector.fixture(&[("APP_QUEUE", "on")]).await;
    let folder = TempDir::new().unwrap();
    let server = Postgres::start().unwrap();
    let querying = postgres::spawn_with(server.url(), &[]).ready().await;
    let (_prometheus, addr) = scraper_of([&lab, &querying], &folder).await;

    let mut queries = [dashboard_queries(), rule_selectors()].concat();
    assert!(queries.len() > 40);
    let answered = eventually(async || {
        traffic(&lab).await;
        postgres::query(&querying, "SELECT ''").await.ok();
        while let Some(query) = queries.last() {
            if !has_numbers(addr, query).await {
                eprintln!("no data yet for {query}");
                return false;
            }
            queries.pop();
        }
        true
    });
    answered.await;
}

async fn scraper_of(labs: [&Lab; 2], folder: &TempDir) -> (tokio::process::Child, SocketAddr) {
    let labels = Value::from_iter(LABELS);
    let config = json!({
        "global": { "scrape_interval": "500ms" },
        "scrape_configs": [{
            "job_name": "pods",
            "static_configs": [{ "targets": labs.map(|lab| lab.admin), "labels": labels }],
        }],
    });
    fs::write(folder.path().join("config.yaml"), config.to_string()).unwrap();
    let log = folder.path().join("log");
    let child = tokio::process::Command::new(tools::prometheus().unwrap())
        .args(["--config.file=config.yaml", "--storage.tsdb.path=data"])
        .args(["--web.listen-address=127.0.0.1:0", "--log.format=json"])
        .current_dir(folder)
        .stdin(Stdio::null())
        .stderr(File::create(&log).unwrap())
        .kill_on_drop(true)
        .spawn();
    let read = || fs::read_to_string(&log).unwrap();
    eventually(async || read().contains("Server is ready")).await;
    let log = read();
    let mut lines = log.lines().flat_map(serde_json::from_str::<Value>);
    let listening = lines.find(|line| line["msg"] == "Listening on").unwrap();
    let addr = listening["address"].as_str().unwrap().parse().unwrap();
    (child.unwrap(), addr)
}

/// With the variables filled in as Grafana would.
fn dashboard_queries() -> Vec<String> {
    let text = fs::read_to_string(root().join("charts/service/files/dashboard.json")).unwrap();
    let mut text = text.replace("$__rate_interval", "1m");
    for (name, value) in LABELS {
        text = text.replace(&format!("${name}"), value);
    }
    let dashboard: Value = serde_json::from_str(&text).unwrap();
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let mut queries = Vec::new();
    for variable in list(&dashboard["templating"]["list"]) {
        let query = variable["query"].as_str().unwrap();
        if let Some(arguments) = query.strip_prefix("label_values(") {
            let (series, label) = arguments.trim_end_matches(')').rsplit_once(", ").unwrap();
            let present = format!(r#"{{__name__="bosun_plan_info", {label}!=""}}"#);
            queries.push(format!("{series} and {present}"));
        }
    }
    for target in (list(&dashboard["panels"]).iter()).flat_map(|panel| list(&panel["targets"])) {
        queries.push(target["expr"].as_str().unwrap().to_owned());
    }
    queries
}

/// The unit tests make up their series, so they cannot tell if a name is wrong.
fn rule_selectors() -> Vec<String> {
    let rules = fs::read_to_string(root().join("charts/service/files/alerts.yaml")).unwrap();
    let selector = |(at, _)| {
        let start = rules[..at].rfind([' ', '(']).unwrap() + 1;
        let end = at + rules[at..].find('}').unwrap();
        // The only gRPC error in this test's traffic is an unknown method.
        rules[start..=end].replace(r#"rpc_method!="_OTHER""#, r#"rpc_method="_OTHER""#)
    };
    rules.match_indices(r#"{job=~".+""#).map(selector).collect()
}

async fn has_numbers(prometheus: SocketAddr, query: &str) -> bool {
    let url = reqwest::Url::parse_with_params("http://localhost", [("query", query)]).unwrap();
    let path = format!("/api/v1/query?{}", url.query().unwrap());
    let answer = get(prometheus, &path).await.json();
    let series = answer["data"]["result"].as_array().unwrap();
    series.iter().any(|series| series["value"][1] != "NaN")
}
