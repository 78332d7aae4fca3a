//! The log: its form, its ids, and an output that does not move.

use std::{
    io::{BufRead, BufReader},
    net::SocketAddr,
    process::Stdio,
};

use rustix::process::{Pid, kill_process};
use serde_json::{Value, json};

use super::{Scrape, TRACE, traceparent};
use crate::support::{Http1, Lab, Signal, command, eventually, get, message, soon};

#[tokio::test]
async fn every_line_is_one_json_object_with_the_requests_ids() {
    let mut lab = Lab::fixture(&[("RUST_BACKTRACE", "1")]).await;
    let headers = [&traceparent("01"), "x-request-id: r-1"];
    for path in ["/orders/7", "/panic", "/block-in-place"] {
        lab.send_with(&format!("GET {path}"), &headers).await;
    }
    lab.logged_where(|line| line["hint"].is_string()).await;
    lab.stop().await;

    for line in lab.output().lines() {
        let object: Value = serde_json::from_str(line).expect(line);
        for key in ["timestamp", "level", "target", "message", "thread"] {
            assert!(object[key].is_string(), "{key} in {line}");
        }
    }
    let priced = lab.logged("priced").await;
    assert_eq!([&priced["cents"], &priced["id"]], [250, 7]);
    assert!(priced["thread"].as_str().unwrap().starts_with("business-"));
    let [plain, blocking] = &lab.lines("panicked")[..] else {
        panic!("each panic is one line");
    };
    for line in [&priced, plain, blocking] {
        assert_eq!([&line["request_id"], &line["trace_id"]], ["r-1", TRACE]);
    }
    assert!(plain["location"].is_string());
    assert!(
        plain["backtrace"]
            .as_str()
            .unwrap()
            .contains("lab::http::panic")
    );
    assert!(blocking["hint"].as_str().unwrap().contains("business pool"));
}

#[tokio::test]
async fn the_access_log_has_a_line_for_each_request_when_it_is_on() {
    for (setting, filter, lines) in [
        ("", "", 0),
        ("on", "", 2),
        ("on", "bosun::app=info", 2),
        ("on", "info,bosun::access=off", 0),
    ] {
        let mut lab = Lab::fixture(&[("BOSUN_ACCESS_LOG", setting), ("RUST_LOG", filter)]).await;
        let headers = [&traceparent("00"), "x-request-id: r-1"];
        lab.send_with("GET /orders/7?key=hunter2", &headers).await;
        soon(lab.grpc().await.echo(message("", 0))).await.unwrap();
        lab.stop().await;
        assert!(!lab.output().contains("hunter2"));
        let all = lab.lines("request");
        assert_eq!(all.len(), lines);
        if let [http, grpc] = &all[..] {
            assert_eq!([&http["request_id"], &http["trace_id"]], ["r-1", TRACE]);
            assert_eq!(
                [&http["path"], &http["route"]],
                ["/orders/7", "/orders/{id}"]
            );
            assert!(http["status"] == 200 && http["duration_ms"].is_f64());
            assert_eq!([&grpc["path"], &grpc["code"]], ["/lab.v1.Lab/Echo", "OK"]);
        }
    }
}

#[tokio::test]
async fn the_formats_of_google_and_elastic_have_their_keys() {
    let trace = format!("projects/acme/traces/{TRACE}");
    let gcp = json!({"/severity": "INFO", "/logging.googleapis.com~1trace": trace,
        "/logging.googleapis.com~1trace_sampled": true, "/httpRequest/status": 200});
    let ecs = json!({"/log.level": "INFO", "/trace.id": TRACE, "/service.name": "lab",
        "/http.response.status_code": 200, "/url.path": "/json", "/client.address": "127.0.0.1"});
    for (format, time, wanted) in [("gcp", "time", gcp), ("ecs", "@timestamp", ecs)] {
        let vars = [
            ("BOSUN_LOG_FORMAT", format),
            ("BOSUN_ACCESS_LOG", "on"),
            ("GOOGLE_CLOUD_PROJECT", "acme"),
        ];
        let lab = Lab::start(&vars).await;
        lab.send_with("GET /json", &[&traceparent("01")]).await.ok();
        let line = lab.logged("request").await;
        assert!(line[time].as_str().unwrap().ends_with('Z'));
        for (pointer, value) in wanted.as_object().unwrap() {
            assert_eq!(line.pointer(pointer), Some(value), "{line}");
        }
    }
}

#[tokio::test]
async fn text_is_for_people_and_has_no_colour_in_a_pipe() {
    let vars = [("BOSUN_LOG_FORMAT", "text")];
    let mut lab = Lab::spawn(command(Lab::PROGRAM, &vars));
    eventually(async || lab.output().contains(": ready listen=127.0.0.1:")).await;
    lab.signal(Signal::TERM);
    assert!(lab.exit().await.success());
    assert!(lab.output().contains(": stopped") && !lab.output().contains('\x1b'));
}

#[tokio::test]
async fn a_stuck_stdout_holds_up_neither_requests_nor_the_exit() {
    let mut child = tokio::process::Command::from(command(Lab::FIXTURE, &[]));
    let (output, input) = std::io::pipe().unwrap();
    child.stdin(Stdio::null()).stdout(input).kill_on_drop(true);
    let mut child = { child }.spawn().unwrap();
    // Nothing is read after `ready`.
    let mut lines = BufReader::new(output).lines();
    let parse = |line: std::io::Result<String>| serde_json::from_str::<Value>(&line.unwrap());
    let ready = (lines.by_ref().flat_map(parse)).find(|line| line["message"] == "ready");
    let address = |key| ready.as_ref().unwrap()[key].as_str().unwrap().parse();
    let [addr, admin]: [SocketAddr; 2] = ["listen", "admin"].map(|key| address(key).unwrap());

    let mut client = Http1::connect(addr).await;
    for _ in 0..200 {
        client.get("/shout").await.ok();
    }
    let metrics = Scrape(get(admin, "/metrics").await.ok().to_owned());
    let dropped = metrics.sum("bosun_log_dropped_total", &[]);
    assert!((50.0..200.0).contains(&dropped), "{dropped}");

    let pid = Pid::from_raw(child.id().unwrap() as i32).unwrap();
    kill_process(pid, Signal::TERM).unwrap();
    assert!(soon(child.wait()).await.unwrap().success());
}

#[tokio::test]
async fn a_slow_non_blocking_stdout_gets_every_line_whole() {
    let (output, input) = std::io::pipe().unwrap();
    rustix::io::ioctl_fionbio(&input, true).unwrap();
    let mut child = tokio::process::Command::from(command(Lab::FIXTURE, &[]));
    child.stdin(Stdio::null()).stdout(input).kill_on_drop(true);
    let _child = { child }.spawn().unwrap();
    let parse = |line: std::io::Result<String>| serde_json::from_str::<Value>(&line.unwrap());
    let lines = BufReader::with_capacity(64, output).lines();
    let mut lines = lines.map(|line| parse(line).expect("a line is torn"));
    let ready = lines.find(|line| line["message"] == "ready").unwrap();

    // More than the pipe holds, and less than the queue does.
    let mut client = Http1::connect(ready["listen"].as_str().unwrap().parse().unwrap()).await;
    for _ in 0..20 {
        client.get("/shout").await.ok();
    }
    client.get("/orders/1").await.ok();
    let before = lines.take_while(|line| line["message"] != "placing");
    let is_shout = |line: &Value| line["message"].as_str().unwrap().starts_with("!!!");
    assert_eq!(before.filter(is_shout).count(), 20);
}
