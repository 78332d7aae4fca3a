//! Offers requests on a schedule, whatever became of earlier ones, as a crowd does.

use std::{cell::RefCell, time::Duration};

use anyhow::Result;
use bytes::Bytes;
use futures_util::{StreamExt, future::try_join_all, stream};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until, timeout};

use crate::client::{self, Http1, Http2, Text};

/// Enough that the kernel spreads them evenly over the reactors of `reuseport`.
const HTTP2_CONNECTIONS: usize = 48;

/// How requests are sent.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    /// One request at a time on each of as many connections as it takes.
    Http1,
    /// A `GET` on one of a few connections.
    Http2,
    /// A call with `ms` in its message.
    Grpc,
}

/// What to offer.
#[derive(Deserialize)]
pub struct Load {
    /// The service's host and port.
    pub address: String,
    /// How to send each request.
    pub protocol: Protocol,
    /// The route or method, which is given `ms`.
    pub path: String,
    /// How long each request is to take.
    pub ms: u32,
    /// Requests a second.
    pub rate: u32,
    /// For how long.
    pub seconds: u32,
    /// When a client gives up.
    pub patience_ms: u64,
}

/// How long each request took, in microseconds, by how it ended.
#[derive(Debug, Default, Serialize)]
pub struct Outcomes {
    /// Answered with success.
    pub served: Vec<u64>,
    /// Answered with 503 or `UNAVAILABLE`.
    pub refused: Vec<u64>,
    /// How many were not answered in time.
    pub gave_up: usize,
    /// How many were served before the last was sent.
    pub served_meanwhile: usize,
}

/// Offers the load. Any answer but success or a refusal is an error.
pub async fn run(load: Load) -> Result<Outcomes> {
    let count = if load.protocol == Protocol::Http1 {
        0
    } else {
        HTTP2_CONNECTIONS
    };
    let http2 = try_join_all((0..count).map(|_| client::http2(&load.address))).await?;
    let (idle, start) = (RefCell::new(Vec::new()), Instant::now());
    let end = start + Duration::from_secs(load.seconds.into());
    let request = async |number: u32| {
        let sent = Instant::now();
        let attempt = async {
            match http2.get(number as usize % count.max(1)) {
                Some(connection) => over_http2(&load, connection.clone()).await,
                None => over_http1(&load, &idle).await,
            }
        };
        let answer = timeout(Duration::from_millis(load.patience_ms), attempt).await;
        (answer, sent.elapsed().as_micros() as u64)
    };
    let due = |number| start + Duration::from_secs(1) * number / load.rate;
    let schedule = stream::iter(0..load.rate * load.seconds).then(async |number| {
        sleep_until(due(number)).await;
        number
    });
    let mut answers = std::pin::pin!(schedule.map(request).buffer_unordered(usize::MAX));
    let mut outcomes = Outcomes::default();
    while let Some((answer, took)) = answers.next().await {
        match answer.ok().transpose()? {
            Some(true) => {
                outcomes.served.push(took);
                outcomes.served_meanwhile += usize::from(Instant::now() <= end);
            }
            Some(false) => outcomes.refused.push(took),
            None => outcomes.gave_up += 1,
        }
    }
    Ok(outcomes)
}

fn is_served(status: u16, [success, refusal]: [u16; 2]) -> Result<bool> {
    anyhow::ensure!([success, refusal].contains(&status), "status {status}");
    Ok(status == success)
}

async fn over_http1(load: &Load, idle: &RefCell<Vec<Http1>>) -> Result<bool> {
    let reused = idle.borrow_mut().pop();
    let mut connection = match reused {
        Some(connection) => connection,
        None => client::http1(&load.address).await?,
    };
    let path = format!("{}?ms={}", load.path, load.ms);
    let reply = client::request(&mut connection, &path, Bytes::new()).await?;
    // In turn, so that the load falls on every reactor that has connections.
    if !reply.headers.contains_key("connection") {
        idle.borrow_mut().insert(0, connection);
    }
    is_served(reply.status, [200, 503])
}

async fn over_http2(load: &Load, mut connection: Http2) -> Result<bool> {
    let is_grpc = load.protocol == Protocol::Grpc;
    let head = || match is_grpc {
        true => client::call(&load.path),
        false => client::head("GET", &format!("{}?ms={}", load.path, load.ms)),
    };
    let (response, mut body) = match connection.send_request(head(), !is_grpc) {
        Ok(stream) => stream,
        // The service has asked this client to reconnect.
        Err(_) => (client::http2(&load.address).await?).send_request(head(), !is_grpc)?,
    };
    if !is_grpc {
        return is_served(client::reply(response).await?.status, [200, 503]);
    }
    body.send_data(Text::framed("", load.ms), true)?;
    is_served(client::reply(response).await?.code()?, [0, 14])
}
