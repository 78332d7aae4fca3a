//! The debug port: the threads page, its verdicts, and profiles.

use std::{fs, net::SocketAddr, process::Stdio, time::Instant};

use futures_util::future::{join_all, select};
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;
use xtask::{install, quota::CpuQuota, tools};

use crate::support::{
    Http1, Lab, command, eventually, get, in_every_model, is_portable, message, ms, own_cpus, soon,
};

pub(super) async fn debug_port(lab: &Lab) -> SocketAddr {
    let ready = lab.logged("ready").await;
    ready["debug"].as_str().unwrap().parse().unwrap()
}

/// Asks until the report is as wanted, and returns it.
async fn report_where(lab: &Lab, is_wanted: impl Fn(&Value) -> bool) -> Value {
    let (debug, mut report) = (debug_port(lab).await, Value::Null);
    eventually(async || {
        report = get(debug, "/debug/threads.json").await.json();
        eprintln!("{}", report["bottleneck"]);
        is_wanted(&report)
    })
    .await;
    report
}

pub(super) async fn report_of(lab: &Lab, kind: &str) -> Value {
    report_where(lab, |report| report["bottleneck"]["kind"] == kind).await
}

fn sentence(report: &Value) -> &str {
    report["bottleneck"]["sentence"].as_str().unwrap()
}

fn list<'a>(report: &'a Value, key: &str) -> &'a [Value] {
    report[key].as_array().unwrap()
}

/// Keeps `clients` asking for `path` until `observe` is done. No request may fail.
pub(super) async fn under_load<T>(
    lab: &Lab,
    clients: usize,
    path: &str,
    observe: impl Future<Output = T>,
) -> T {
    let client = async |_| {
        let mut client = lab.http1().await;
        loop {
            let reply = client.get(path).await;
            reply.ok();
            // A reactor with more than its share of clients asks one to reconnect.
            if reply.header("connection") == Some("close") {
                client = lab.http1().await;
            }
        }
    };
    let load = join_all((0..clients).map(client));
    match select(std::pin::pin!(observe), load).await {
        futures_util::future::Either::Left((seen, _)) => seen,
        futures_util::future::Either::Right(_) => unreachable!("the load has no end"),
    }
}

/// The document at `path`, after Chromium has run its scripts.
pub(super) async fn render(debug: SocketAddr, path: &str) -> String {
    let profile = TempDir::new().unwrap();
    let mut chromium = Command::new(tools::chromium().unwrap());
    chromium
        .args([
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
        ])
        .args([
            "--disable-background-networking",
            "--disable-component-update",
        ])
        .args(["--disable-sync", "--dump-dom", "--virtual-time-budget=400"])
        .args(install::is_root().then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", profile.path().display()))
        .arg(format!("http://{debug}{path}"))
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let patience = std::time::Duration::from_secs(180);
    let output = tokio::time::timeout(patience, chromium.output()).await;
    let output = output.unwrap().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn an_idle_service_shows_its_plan_and_no_bottleneck() {
    in_every_model(async |model| {
        let lab = model.fixture(&[]).await;
        let _open = lab.http1().await.open("/endless").await;
        let report = report_of(&lab, "none").await;
        assert_eq!(report["plan"]["model"], model.name);
        assert_eq!(report["accept"]["open"], 1);
        assert_eq!(report["reactors"][0]["name"], "worker-0");
        assert_eq!(report["pools"][0]["threads"] == 0, model.is_inline());
        assert_eq!(report["pools"][2]["name"], "files");
    });
}

#[tokio::test]
async fn jobs_that_wait_need_threads_and_jobs_that_compute_need_cpu() {
    let vars = [("BOSUN_BUSINESS_THREADS", "1"), ("BOSUN_CPU_LIMIT", "1")];
    let lab = Lab::start(&vars).await;
    for (path, kind, advice) in [
        (
            "/block?ms=50",
            "pool",
            "raise BOSUN_BUSINESS_THREADS from 1",
        ),
        ("/cpu?us=10000", "cpu", "more threads will not help"),
    ] {
        let report = under_load(&lab, 3, path, report_of(&lab, kind)).await;
        assert!(sentence(&report).contains(advice), "{report}");
    }
}

#[tokio::test]
async fn a_real_quota_is_named_with_the_limit() {
    let quota = CpuQuota::new(200).unwrap();
    let lab = Lab::spawn(quota.confine(command(Lab::PROGRAM, &[])));
    let lab = lab.ready().await;
    let report = under_load(&lab, 4, "/cpu?us=5000", report_of(&lab, "quota")).await;
    assert!(sentence(&report).contains("raise the CPU limit"));
    assert_eq!(report["cpu"]["budget"], 0.2);
}

#[tokio::test]
async fn other_processes_that_take_the_cpu_are_named_with_the_request() {
    let cpu = format!("{0}-{0}", own_cpus()[0]);
    let rival = Lab::fixture(&[("BOSUN_PIN", &cpu), ("BOSUN_WORKER_THREADS", "1")]).await;
    let lab = Lab::start(&[("BOSUN_BUSINESS_THREADS", "2")]).await;
    for thread in lab.group("business") {
        thread.confine_to(own_cpus()[0]);
    }
    let _hog = rival.ask("/spin/100000").await;
    let is_named = |report: &Value| sentence(report).contains("other processes use");
    let report = under_load(&lab, 4, "/cpu?us=5000", report_where(&lab, is_named)).await;
    assert!(sentence(&report).contains("raise the CPU request"));
}

#[tokio::test]
async fn jobs_that_run_inline_need_another_model() {
    let lab = Lab::start(&[("BOSUN_MODEL", "single")]).await;
    for path in ["/block?ms=20", "/block?ms=3000"] {
        let report = under_load(&lab, 2, path, report_of(&lab, "model")).await;
        assert!(sentence(&report).contains("BOSUN_MODEL=pooled"));
    }
}

#[tokio::test]
async fn repeats_of_a_stall_are_one_entry_with_their_real_lengths() {
    let lab = Lab::fixture(&[("BOSUN_STALL_WARN", "500ms")]).await;
    let mut took = Vec::new();
    for path in ["/doze/3000", "/doze/1500"] {
        let started = Instant::now();
        lab.get(path).await.ok();
        took.push(started.elapsed());
    }
    let is_it = |stall: &&Value| stall["count"] == 2 && stall["ongoing"] == false;
    let find = |report: &Value| list(report, "stalls").iter().find(is_it).cloned();
    let stall = find(&report_where(&lab, |report| find(report).is_some()).await).unwrap();
    assert_eq!(stall["longest_ms"], stall["earlier"][0]["duration_ms"]);
    let lengths = ["longest_ms", "duration_ms"].map(|key| ms(stall[key].as_u64().unwrap()));
    for ((length, slept), took) in lengths.into_iter().zip([3000, 1500]).zip(took) {
        let is_real = (ms(slept - 400)..took + ms(400)).contains(&length);
        assert!(is_real, "{length:?} for {took:?}");
    }
}

/// Many threads that start at once take tokio's indices out of order.
#[tokio::test]
async fn a_stall_in_a_shared_runtime_is_on_its_threads_own_row() {
    let vars = [
        ("BOSUN_MODEL", "work-stealing"),
        ("BOSUN_WORKER_THREADS", "32"),
    ];
    let start = async |_| {
        let lab = Lab::fixture(&vars).await;
        let _client = lab.ask("/doze/600000").await;
        let thread = lab.logged("work started").await["thread"].clone();
        let report = report_where(&lab, |report| {
            let own = list(report, "reactors")
                .iter()
                .find(|row| row["name"] == thread);
            own.is_some_and(|row| row["stuck"] == true && row["stalls"] != 0 && row["busy"] == 1.0)
                && report["bottleneck"]["kind"] == "stall"
        });
        assert_eq!(report.await["bottleneck"]["subject"], thread);
    };
    join_all((0..4).map(start)).await;
}

#[tokio::test]
async fn memory_and_the_slowest_routes_and_upstreams_are_shown() {
    let (lab, upstream) = tokio::join!(
        Lab::fixture(&[("BOSUN_MEMORY_LIMIT", "256MiB")]),
        Lab::start(&[])
    );
    for path in ["/json", "/sleep?ms=1500", "/nowhere", "/json"] {
        lab.get(path).await;
    }
    let fetch = format!("/fetch/http:%2F%2F{}", upstream.addr);
    lab.get(&fetch).await;
    let report = report_where(&lab, |_| true).await;
    let routes = list(&report, "routes");
    assert_eq!(
        (routes.len(), &routes[0]["name"]),
        (3, &"GET /sleep".into())
    );
    assert!(routes[0]["total_mean_ms"].as_f64().unwrap() >= 1500.0);
    assert_eq!(report["upstreams"][0]["name"], upstream.addr.to_string());
    assert_eq!(report["memory"]["limit"], 256 << 20);
    assert_eq!(report["memory"]["budget"], 128 << 20);
}

#[tokio::test]
async fn the_page_has_the_metrics_totals_and_their_rates() {
    let vars = [("APP_QUEUE", "on"), ("BOSUN_WORKER_THREADS", "1")];
    let lab = Lab::fixture(&vars).await;
    soon(lab.grpc().await.echo(message("", 0))).await.unwrap();
    let rates = [
        "/reactors/0/requests_per_second",
        "/consumers/0/messages_per_second",
        "/pools/0/jobs_per_second",
        "/cpu/used",
    ];
    let rates_in = |report: &Value| rates.map(|rate| report.pointer(rate).unwrap().as_f64());
    let busy = report_where(&lab, |one| {
        rates_in(one).iter().all(|rate| *rate > Some(0.0))
    });
    let with_jobs = under_load(&lab, 1, "/block?ms=20", busy);
    let busy = under_load(&lab, 1, "/enqueue/hello", with_jobs).await;
    assert!(busy["pools"][0]["run_ms"].as_f64() >= Some(20.0), "{busy}");

    let idle = report_where(&lab, |one| rates_in(one)[..3] == [Some(0.0); 3]).await;
    let routes = list(&idle, "routes");
    let total = routes.iter().map(|route| route["total"].as_f64().unwrap());
    let requests = lab.scrape().await.sum("bosun_reactor_requests_total", &[]);
    assert_eq!(total.sum::<f64>(), requests, "{idle}");
    let has = |key, name: &str| list(&idle, key).iter().any(|row| row["name"] == name);
    assert!(
        has("routes", "GET /block") && has("routes", "/lab.v1.Lab/Echo"),
        "{idle}"
    );
    assert!(has("threads", "app") && has("listeners", "http"), "{idle}");
    assert_eq!(idle["consumers"][0]["subscribed"], true);
    assert_eq!(idle["memory"]["resident"].is_u64(), !is_portable());
}

#[tokio::test]
async fn a_reactor_full_of_short_handlers_is_the_bottleneck() {
    let lab = Lab::fixture(&[("BOSUN_WORKER_THREADS", "1")]).await;
    let report = under_load(&lab, 4, "/spin/5", report_of(&lab, "reactors")).await;
    assert!(report["reactors"][0]["busy"].as_f64().unwrap() >= 0.85);
}

#[tokio::test]
async fn chromium_draws_the_plan_and_a_stall_with_its_stack() {
    let lab = Lab::fixture(&[("BOSUN_WORKER_THREADS", "2")]).await;
    let mut client = lab.http1().await;
    let id = ["x-request-id: <b>bold</b>"];
    client.begin("GET /doze/600000", &id).await.unwrap();
    report_of(&lab, "stall").await;

    let page = render(debug_port(&lab).await, "/debug/threads").await;
    let (drawn, _script) = page.split_once("<script>").unwrap();
    for part in [
        "The bottleneck is /doze/{ms}",
        "<code>BOSUN_MODEL=work-stealing</code>",
        "<h3>boss-0",
        "<tr id=\"thread-worker-1\"",
        "<h3>files",
        "<h3>Memory",
        "class=\"blamed\"",
        "request &lt;b&gt;bold&lt;/b&gt;",
        "<li class=\"own\">fixture::doze (tests/bin/fixture.rs:",
        "still stalled",
    ] {
        assert!(drawn.contains(part), "{part} in {drawn}");
    }
    let links = Vec::from_iter(drawn.split("<a href=\"#").skip(1));
    assert_eq!(links.len(), 2, "to the thread and to its stack");
    for link in links {
        let target = format!("id=\"{}\"", link.split('"').next().unwrap());
        assert!(drawn.contains(&target), "{target} in {drawn}");
    }
}

/// The samples in those lines of a folded profile that start with `start` and hold `part`.
fn samples(folded: &str, start: &str, part: &str) -> u64 {
    let lines = folded
        .lines()
        .filter(|line| line.starts_with(start) && line.contains(part));
    let count = |line: &str| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap();
    lines.map(count).sum()
}

#[tokio::test]
async fn a_profile_under_load_finds_each_routes_hot_function_and_fails_no_request() {
    let lab = Lab::fixture(&[]).await;
    let debug = debug_port(&lab).await;
    let profiles = async {
        let path = "/debug/profile?seconds=3&format=folded";
        let is_recording = |report: &Value| report["profile_seconds_left"].is_u64();
        let (a, b, _) = tokio::join!(
            get(debug, path),
            get(debug, path),
            report_where(&lab, is_recording)
        );
        let mut replies = [a, b];
        replies.sort_by_key(|reply| reply.status);
        assert_eq!(replies[1].status, 409, "one at a time");
        let graph = render(debug, "/debug/profile?seconds=2#search=FIXTURE::spin").await;
        (replies[0].ok().to_owned(), graph)
    };
    let with_jobs = under_load(&lab, 1, "/cpu?us=20000", profiles);
    let with_reads = under_load(&lab, 1, "/read/1", with_jobs);
    let (folded, graph) = under_load(&lab, 1, "/spin/10", with_reads).await;

    for (start, hot) in [
        (
            "/spin/{ms};worker;",
            ";fixture::spin (tests/bin/fixture.rs:",
        ),
        (
            "/cpu;business;",
            ";lab::http::burn (examples/lab/src/http.rs:",
        ),
    ] {
        let [own, all] = [hot, ""].map(|part| samples(&folded, start, part));
        assert!(own * 2 > all, "{own} of {all} for {start}");
    }
    for part in [
        "<title>lab: CPU profile of 2 s",
        "href=\"threads\"",
        "class=\"own match\"",
    ] {
        assert!(graph.contains(part), "{part} in {graph}");
    }
}

#[tokio::test]
async fn naming_a_stack_and_a_profile_takes_little_memory() {
    let lab = Lab::start(&[("BOSUN_MEMORY_LIMIT", "64MiB")]).await;
    let mebibytes = |field: &str| {
        let status = fs::read_to_string(format!("/proc/{}/status", lab.pid().as_raw_pid()));
        let (status, number) = (status.unwrap(), |text: &str| text.parse::<u64>().ok());
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().find_map(number).unwrap() >> 10
    };
    lab.get("/json").await.ok();
    let before = mebibytes("VmRSS");
    lab.get("/stall?ms=1500").await.ok();
    assert!(lab.mentioned("lab::http::stall").await["culprit"].is_string());
    let profile = get(debug_port(&lab).await, "/debug/profile?seconds=2");
    under_load(&lab, 2, "/json", profile).await.ok();
    let (after, peak) = (mebibytes("VmRSS"), mebibytes("VmHWM"));
    let figures = format!("{before} MiB before, {peak} at the peak, {after} after");
    assert!(after <= before + 10 && peak <= before + 20, "{figures}");
}

#[tokio::test]
async fn the_pages_answer_only_on_their_own_port_and_to_a_local_name() {
    let lab = Lab::start(&[]).await;
    let debug = debug_port(&lab).await;
    for (addr, path, status) in [
        (debug, "/debug/threads", 200),
        (debug, "/", 307),
        (debug, "/debug/profile?seconds=0", 400),
        (debug, "/debug/profile?seconds=121", 400),
        (debug, "/debug/profile?second=1", 400),
        (lab.admin, "/debug/threads", 404),
        (lab.addr, "/debug/threads", 404),
    ] {
        assert_eq!(soon(get(addr, path)).await.status, status, "{path}");
    }
    let mut client = Http1::connect(debug).await;
    let request = "GET /debug/threads HTTP/1.1\r\nhost: rebound.example\r\n\r\n";
    client.send(request).await.unwrap();
    assert_eq!(client.reply().await.unwrap().status, 403);
}
