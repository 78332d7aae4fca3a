//! Steady HTTP keep-alive and gRPC load on the generated service, which counts every failure.
//!
//! A refused connection, an unannounced close and a wrong or late answer all count.

use std::time::Duration;

use anyhow::{Result, ensure};
use bosun_cli::load::{Counts, LoadGenerator, Protocol, Workload, client::Reply};
use bytes::Bytes;
use futures_util::future::join;
use http::Request;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    io::{self, AsyncReadExt},
    time::{sleep, timeout},
};

use crate::grpc;

const HTTP_CONNECTIONS: usize = 16;
const GRPC_CONNECTIONS: usize = 4;
const STREAMS: usize = 4;
/// Between one answer and the next request. The pause leaves a small machine time to start pods.
const PAUSE: Duration = Duration::from_millis(25);
const WAIT_LIMIT: Duration = Duration::from_secs(10);
const GREETING: &str = "Hello, Ada!";

#[derive(Deserialize)]
pub(crate) struct Load {
    http: String,
    grpc: String,
    /// The load fails if nothing has ended it by then.
    max_seconds: u64,
}

/// Prints a line once both protocols have been answered, and runs until standard input closes.
pub(crate) async fn run(load: Load) -> Result<Value> {
    let get = Request::get("/?name=Ada").header("host", "service");
    let http = Workload {
        requests: vec![get.body(Bytes::new())?],
        protocol: Protocol::Http1,
        pause: PAUSE,
        wait_limit: WAIT_LIMIT,
        check: check_http,
    };
    let grpc = Workload {
        requests: vec![grpc::request()],
        protocol: Protocol::Http2 { streams: STREAMS },
        check: check_grpc,
        ..http
    };
    let http = LoadGenerator::start(&http, &load.http, HTTP_CONNECTIONS);
    let grpc = LoadGenerator::start(&grpc, &load.grpc, GRPC_CONNECTIONS);
    let until_closed = async {
        let first = join(first_counts(&http), first_counts(&grpc)).await;
        println!("\"started\"");
        io::stdin().read(&mut [0]).await.map(|_| first)
    };
    let first = timeout(Duration::from_secs(load.max_seconds), until_closed).await??;
    let (http, grpc) = join(tally(first.0, http), tally(first.1, grpc)).await;
    Ok(json!({"http": http, "grpc": grpc}))
}

/// Waits until a request has ended, well or badly.
async fn first_counts(generator: &LoadGenerator) -> Counts {
    let mut counts = Counts::default();
    while counts.successes() + counts.errors == 0 {
        sleep(PAUSE).await;
        counts.add(&generator.take());
    }
    counts
}

async fn tally(mut counts: Counts, generator: LoadGenerator) -> Value {
    counts.add(&generator.finish().await);
    json!({
        "answered": counts.successes(),
        "failed": counts.errors,
        "connections": counts.connections,
        "causes": counts.causes,
    })
}

fn check_http(reply: &Reply) -> Result<()> {
    ensure!(reply.status == 200, "status {}", reply.status);
    let body: Value = serde_json::from_slice(&reply.body)?;
    ensure!(body["message"] == GREETING, "a wrong greeting");
    Ok(())
}

fn check_grpc(reply: &Reply) -> Result<()> {
    ensure!(grpc::greeting(reply)? == GREETING, "a wrong greeting");
    Ok(())
}
