//! Steady HTTP keep-alive and gRPC load that counts every failure and retries nothing.
//!
//! A client may leave a connection without blame only when told to, by `Connection: close` or by
//! GOAWAY. A refused connection, an unannounced close and a wrong or late answer all count.

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use anyhow::{Result, ensure};
use bytes::Bytes;
use e2e_driver::client;
use futures_util::future::{join, join_all};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{
    io::{self, AsyncReadExt},
    time::{sleep, timeout},
};

use crate::grpc;

const HTTP_CONNECTIONS: usize = 16;
const GRPC_CONNECTIONS: usize = 4;
const STREAMS: usize = 4;
/// Between one answer and the next request. It leaves a small machine time to start pods.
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

#[derive(Default, Serialize)]
struct Tally {
    answered: u64,
    failed: u64,
    connections: u64,
    causes: BTreeMap<String, u64>,
    #[serde(skip)]
    stopping: bool,
}

impl Tally {
    fn fail(&mut self, error: &anyhow::Error) {
        self.failed += 1;
        *self.causes.entry(format!("{error:#}")).or_default() += 1;
    }
}

/// Prints a line once both protocols have been answered, and runs until standard input closes.
pub(crate) async fn run(load: Load) -> Result<Value> {
    let (http, grpc) = (RefCell::default(), RefCell::default());
    let clients = join(
        join_all(
            (0..HTTP_CONNECTIONS).map(|_| client(&http, || http_connection(&load.http, &http))),
        ),
        join_all(
            (0..GRPC_CONNECTIONS).map(|_| client(&grpc, || grpc_connection(&load.grpc, &grpc))),
        ),
    );
    let control = async {
        while [&http, &grpc]
            .iter()
            .any(|tally| tally.borrow().answered + tally.borrow().failed == 0)
        {
            sleep(PAUSE).await;
        }
        println!("\"started\"");
        let closed = io::stdin().read(&mut [0]).await;
        http.borrow_mut().stopping = true;
        grpc.borrow_mut().stopping = true;
        closed
    };
    let (_, closed) = timeout(
        Duration::from_secs(load.max_seconds),
        join(clients, control),
    )
    .await?;
    closed?;
    Ok(json!({"http": http, "grpc": grpc}))
}

/// Uses one connection after another.
async fn client<F>(tally: &RefCell<Tally>, connection: impl Fn() -> F)
where
    F: Future<Output = Result<()>>,
{
    while !tally.borrow().stopping {
        tally.borrow_mut().connections += 1;
        if let Err(error) = connection().await {
            tally.borrow_mut().fail(&error);
            sleep(PAUSE).await;
        }
    }
}

async fn http_connection(address: &str, tally: &RefCell<Tally>) -> Result<()> {
    let mut sender = timeout(WAIT_LIMIT, client::http1(address)).await??;
    while !tally.borrow().stopping {
        let request = client::request(&mut sender, "/?name=Ada", Bytes::new());
        let reply = timeout(WAIT_LIMIT, request).await??;
        ensure!(reply.status == 200, "status {}", reply.status);
        let body: Value = serde_json::from_slice(&reply.body)?;
        ensure!(body["message"] == GREETING, "a wrong greeting");
        tally.borrow_mut().answered += 1;
        sleep(PAUSE).await;
        if reply
            .headers
            .get("connection")
            .is_some_and(|value| value == "close")
        {
            break;
        }
    }
    Ok(())
}

async fn grpc_connection(address: &str, tally: &RefCell<Tally>) -> Result<()> {
    let connection = timeout(WAIT_LIMIT, client::http2(address)).await??;
    let stream = async || {
        let mut connection = connection.clone();
        while !tally.borrow().stopping {
            let response = match grpc::send(&mut connection) {
                Err(error)
                    if error.is_go_away() && error.reason() == Some(h2::Reason::NO_ERROR) =>
                {
                    break;
                }
                sent => sent?,
            };
            let greeting = timeout(WAIT_LIMIT, grpc::reply(response)).await??;
            ensure!(greeting == GREETING, "a wrong greeting");
            tally.borrow_mut().answered += 1;
            sleep(PAUSE).await;
        }
        Ok(())
    };
    for outcome in join_all((0..STREAMS).map(|_| stream())).await {
        if let Err(error) = outcome {
            tally.borrow_mut().fail(&error);
        }
    }
    Ok(())
}
