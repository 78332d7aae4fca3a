//! Traffic from well-behaved clients that asks `lab` to hold far more than 256 MiB.
//!
//! Each kind runs to its end or until the service takes no more, checks that small requests are
//! still served, and lets go. The caller checks the service's memory.

mod http;
mod streams;
mod websockets;

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use crate::client::{self, Text};

/// `BOSUN_MAX_BODY`'s default.
const MAX_BODY: usize = 4 << 20;

/// A kind of traffic.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Traffic {
    /// 100 clients each post 4 MiB to `/echo` at 2 MiB/s, and all get it back.
    Uploads,
    /// The same, with no `Content-Length`.
    ChunkedUploads,
    /// The same, over four HTTP/2 connections.
    Http2Uploads,
    /// 100 calls of `Echo` with 4 MB each, which all succeed.
    LargeCalls,
    /// One HTTP/2 connection has 256 uploads of 4 MiB that never end.
    UnfinishedUploads,
    /// 100 clients post 4 MiB to `/echo`, and do not read.
    UnreadEchoes,
    /// 3,000 `Repeat` streams of 30 kB messages, which nobody reads.
    UnreadStreams,
    /// 300 such streams of 1 MB messages.
    UnreadLargeStreams,
    /// 70 connections with 1,000 gRPC calls each that never send their message.
    SilentCalls,
    /// 70 connections with 1,000 uploads each that have sent one byte.
    DrippingUploads,
    /// 4,000 connections that have each sent 60 kB of headers.
    UnfinishedHeaders,
    /// 2,000 idle WebSockets.
    IdleWebSockets,
    /// 100 WebSockets that each have 4 MB echoed, and stay open.
    LargeMessages,
    /// Three WebSockets with a message of 60 MiB each, which is refused.
    OversizedMessages,
}

/// Sends the traffic to `lab` at `address`. It takes three minutes at most.
pub async fn run(traffic: Traffic, address: &str) -> Result<()> {
    use Traffic::*;
    let send = async {
        match traffic {
            Uploads | ChunkedUploads => {
                http::uploads(address, matches!(traffic, ChunkedUploads)).await
            }
            Http2Uploads => streams::uploads(address).await,
            LargeCalls => streams::large_calls(address).await,
            UnfinishedUploads => streams::unfinished_uploads(address).await,
            UnreadEchoes => http::unread_echoes(address).await,
            UnreadStreams => streams::unread(address, 3000, 30_000).await,
            UnreadLargeStreams => streams::unread(address, 300, 1_000_000).await,
            SilentCalls | DrippingUploads => {
                streams::waiting(address, matches!(traffic, SilentCalls)).await
            }
            UnfinishedHeaders => http::unfinished_headers(address).await,
            IdleWebSockets => websockets::idle(address).await,
            LargeMessages => websockets::large_messages(address).await,
            OversizedMessages => websockets::oversized_messages(address).await,
        }
    };
    let sent = timeout(Duration::from_secs(180), send).await;
    (sent.context("it did not end").flatten()).with_context(|| format!("{traffic:?}"))
}

/// Bytes that show any loss or reordering.
pub(crate) fn pattern(length: usize) -> Bytes {
    (0..length).map(|i| b'a' + (i % 23) as u8).collect()
}

/// Checks that other clients are served, over HTTP and gRPC.
async fn bystanders(address: &str) -> Result<()> {
    let check = async {
        let mut http1 = client::http1(address).await?;
        for (path, body) in [("/json", Bytes::new()), ("/echo", pattern(50_000))] {
            let status = client::request(&mut http1, path, body).await?.status;
            ensure!(status == 200, "{path} answered {status}");
        }
        let mut http2 = client::http2(address).await?;
        let (response, mut body) = http2.send_request(client::call("/lab.v1.Lab/Echo"), false)?;
        body.send_data(Text::framed("ahoy", 0), true)?;
        let code = client::reply(response).await?.code()?;
        ensure!(code == 0, "Echo answered {code}");
        Ok(())
    };
    // Less than `BOSUN_IO_TIMEOUT`, after which the other traffic would be gone.
    let checked = timeout(Duration::from_secs(20), check).await;
    (checked.context("no answer").flatten()).context("a small request was not served")
}

/// Notes when the service last took or gave something.
struct Progress(Cell<Instant>);

impl Progress {
    fn new() -> Self {
        Self(Cell::new(Instant::now()))
    }

    fn note(&self) {
        self.0.set(Instant::now());
    }

    /// Runs `load`, which never ends, until the service takes no more, and then `check` beside it.
    async fn once_stuck(
        &self,
        load: impl Future<Output = Result<()>>,
        check: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let stuck = async {
            while self.0.get().elapsed() < Duration::from_secs(2) {
                sleep(Duration::from_millis(100)).await;
            }
            check.await
        };
        tokio::select! {
            result = load => result,
            result = stuck => result,
        }
    }
}

/// Keeps what a client has opened.
async fn hold<T>(_open: T) -> Result<()> {
    std::future::pending().await
}

/// Sends 2 MiB a second at most, in pieces of this size.
const PIECE: usize = 64 * 1024;
const PIECE_EVERY: Duration = Duration::from_micros(31_250);
