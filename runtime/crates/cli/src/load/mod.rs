//! A closed-loop load generator: each caller sends a request, reads the whole response, and repeats.
//!
//! `tune` measures throughput with it, and Bosun's end-to-end test counts the requests that a
//! rollout loses. It retries nothing. A server may end a connection without causing an error only
//! by announcing it, with `Connection: close` or GOAWAY.

pub mod client;
mod counts;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{mem, panic};

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::future::join_all;
use h2::client::ResponseFuture;
use http::Request;
use http::header::CONNECTION;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use self::client::{Http2, Reply};
pub use self::counts::Counts;

/// How much of each response's body [`Workload::check`] sees.
const KEPT_BYTES: usize = 1024;
/// Large enough that flow control does not set the pace on loopback.
const STREAM_WINDOW: u32 = 2 << 20;

/// What to send, and how to judge the responses.
#[derive(Clone)]
pub struct Workload {
    /// The requests, which take turns. There must be at least one.
    pub requests: Vec<Request<Bytes>>,
    /// The protocol of every connection.
    pub protocol: Protocol,
    /// The time between a response and the caller's next request.
    pub pause: Duration,
    /// How long connecting, and each request, may take before it counts as an error.
    pub wait_limit: Duration,
    /// Fails if a response is not a success. It sees the first KiB of the body.
    pub check: fn(&Reply) -> Result<()>,
}

/// How requests travel.
#[derive(Clone, Copy)]
pub enum Protocol {
    /// HTTP/1.1 with keep-alive.
    Http1,
    /// HTTP/2 without TLS.
    Http2 {
        /// The requests in flight on each connection.
        streams: usize,
    },
}

/// Sends requests until it is finished or dropped.
pub struct LoadGenerator {
    callers: Vec<Arc<Caller>>,
    tasks: JoinSet<()>,
}

impl LoadGenerator {
    /// Keeps `connections` connections to `address` busy, on the current runtime.
    pub fn start(workload: &Workload, address: &str, connections: usize) -> Self {
        let workload = Arc::new(workload.clone());
        let caller = |index| Arc::new(Caller::new(Arc::clone(&workload), address, index));
        let callers = Vec::from_iter((0..connections).map(caller));
        let tasks = callers.iter().cloned().map(Caller::run).collect();
        Self { callers, tasks }
    }

    /// The counts since this was last called.
    pub fn take(&self) -> Counts {
        let mut sum = Counts::default();
        for caller in &self.callers {
            sum.add(&mem::take(&mut caller.counts.lock()));
        }
        sum
    }

    /// Waits for the requests in flight, and returns the counts that have not been taken.
    pub async fn finish(mut self) -> Counts {
        for caller in &self.callers {
            caller.is_stopping.store(true, Relaxed);
        }
        while let Some(ended) = self.tasks.join_next().await {
            if let Err(error) = ended {
                panic::resume_unwind(error.into_panic());
            }
        }
        self.take()
    }
}

impl Workload {
    /// Sends one request on a connection of its own, and checks the response.
    pub async fn send_once(&self, address: &str, request: &Request<Bytes>) -> Result<()> {
        let reply = self.in_time(async {
            match self.protocol {
                Protocol::Http1 => {
                    let mut connection = client::http1(address).await?;
                    client::exchange(&mut connection, request.clone(), KEPT_BYTES).await
                }
                Protocol::Http2 { .. } => {
                    let mut connection = client::http2(address, STREAM_WINDOW).await?;
                    client::read(send(&mut connection, request)?, KEPT_BYTES).await
                }
            }
        });
        (self.check)(&reply.await?)
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let limit = humantime::format_duration(self.wait_limit);
        let outcome = timeout(self.wait_limit, work).await.ok();
        outcome.with_context(|| format!("no end after {limit}"))?
    }

    async fn rest(&self) {
        // Even a sleep of zero waits for the timer's next millisecond.
        if !self.pause.is_zero() {
            sleep(self.pause).await;
        }
    }
}

/// Uses one connection after another. Each caller has its own counts, so callers do not contend.
struct Caller {
    workload: Arc<Workload>,
    address: String,
    turn: AtomicUsize,
    counts: Mutex<Counts>,
    is_stopping: AtomicBool,
}

impl Caller {
    fn new(workload: Arc<Workload>, address: &str, first_turn: usize) -> Self {
        Self {
            workload,
            address: address.to_owned(),
            turn: first_turn.into(),
            counts: Mutex::default(),
            is_stopping: false.into(),
        }
    }

    async fn run(self: Arc<Self>) {
        while !self.is_stopping.load(Relaxed) {
            self.counts.lock().connections += 1;
            let ended = match self.workload.protocol {
                Protocol::Http1 => self.use_http1().await,
                Protocol::Http2 { streams } => self.use_http2(streams).await,
            };
            self.record_end(ended).await;
        }
    }

    async fn use_http1(&self) -> Result<()> {
        let workload = &self.workload;
        let mut connection = workload.in_time(client::http1(&self.address)).await?;
        while let Some(request) = self.next_request() {
            let sent = Instant::now();
            let reply = client::exchange(&mut connection, request.clone(), KEPT_BYTES);
            let reply = workload.in_time(reply).await?;
            self.record(&reply, sent).await;
            let header = reply.headers.get(CONNECTION);
            if header.is_some_and(|value| value == "close") {
                break;
            }
        }
        Ok(())
    }

    async fn use_http2(&self, streams: usize) -> Result<()> {
        let connection = client::http2(&self.address, STREAM_WINDOW);
        let connection = self.workload.in_time(connection).await?;
        for ended in join_all((0..streams).map(|_| self.use_stream(connection.clone()))).await {
            self.record_end(ended).await;
        }
        Ok(())
    }

    async fn use_stream(&self, mut connection: Http2) -> Result<()> {
        let is_graceful =
            |error: &h2::Error| error.is_go_away() && error.reason() == Some(h2::Reason::NO_ERROR);
        while let Some(request) = self.next_request() {
            let sent = Instant::now();
            let response = match send(&mut connection, request) {
                Err(error) if is_graceful(&error) => break,
                response => response?,
            };
            let reply = client::read(response, KEPT_BYTES);
            let reply = self.workload.in_time(reply).await?;
            self.record(&reply, sent).await;
        }
        Ok(())
    }

    fn next_request(&self) -> Option<&Request<Bytes>> {
        let requests = &self.workload.requests;
        let request = &requests[self.turn.fetch_add(1, Relaxed) % requests.len()];
        (!self.is_stopping.load(Relaxed)).then_some(request)
    }

    async fn record(&self, reply: &Reply, sent: Instant) {
        match (self.workload.check)(reply) {
            Ok(()) => self.counts.lock().succeed(sent.elapsed()),
            Err(error) => self.counts.lock().fail(format!("{error:#}")),
        }
        self.workload.rest().await;
    }

    /// Counts a connection or a stream that broke.
    async fn record_end(&self, ended: Result<()>) {
        if let Err(error) = ended {
            self.counts.lock().fail(format!("{error:#}"));
            self.workload.rest().await;
        }
    }
}

/// Fails only on a connection that has ended or has been told to go away.
fn send(connection: &mut Http2, request: &Request<Bytes>) -> Result<ResponseFuture, h2::Error> {
    let (head, body) = request.clone().into_parts();
    let (response, mut stream) = connection.send_request(Request::from_parts(head, ()), false)?;
    // A server may answer and reset the stream before it has the body. The response says so.
    let _ = stream.send_data(body, true);
    Ok(response)
}
