//! Has one message echoed, in each protocol.

use std::future::pending;

use anyhow::{Result, bail, ensure};
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use h2::{RecvStream, SendStream};
use http::{HeaderMap, Request};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_tungstenite::{
    WebSocketStream, client_async_with_config,
    tungstenite::{Message, protocol::WebSocketConfig},
};

use super::{Group, Protocol};
use crate::{
    client::{self, Http1, Http2, Text},
    link::Io,
    pressure::pattern,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Outcome {
    Served,
    Refused,
    Cut,
}

/// Any failure of the connection or the stream is an outcome, and not an error.
macro_rules! or_cut {
    ($result:expr) => {
        match $result {
            Ok(value) => value,
            Err(_) => return Ok(Outcome::Cut),
        }
    };
}

pub(super) struct Payload {
    protocol: Protocol,
    request: Bytes,
    answer: Bytes,
    /// The Redis command that stores the message.
    set: Bytes,
}

impl Payload {
    pub(super) fn new(group: &Group) -> Self {
        let (protocol, bytes, text) = (group.protocol, group.bytes, pattern(group.bytes));
        let value = [format!("${bytes}\r\n").as_bytes(), &text, b"\r\n"].concat();
        let key = format!("$8\r\n{bytes:08}\r\n");
        let set = [b"*3\r\n$3\r\nSET\r\n", key.as_bytes(), &value].concat();
        let get = [b"*2\r\n$3\r\nGET\r\n", key.as_bytes()].concat();
        let (request, answer) = match protocol {
            Protocol::Grpc | Protocol::GrpcStream => {
                let framed = Text::framed(String::from_utf8_lossy(&text), 0);
                (framed.clone(), framed)
            }
            Protocol::Redis => (
                [&set[..], &get].concat().into(),
                [&b"+OK\r\n"[..], &value].concat().into(),
            ),
            Protocol::RedisGet => (get.into(), value.into()),
            _ => (text.clone(), text),
        };
        Self {
            protocol,
            request,
            answer,
            set: set.into(),
        }
    }

    pub(super) async fn store(&self, address: &str) -> Result<()> {
        let (mut socket, mut answer) = (client::tcp(address).await?, [0; 5]);
        socket.write_all(&self.set).await?;
        socket.read_exact(&mut answer).await?;
        ensure!(&answer == b"+OK\r\n", "SET failed");
        Ok(())
    }

    /// Checks the next piece of an echo, of which `seen` bytes have come.
    fn check(&self, seen: &mut usize, piece: &[u8]) -> Result<()> {
        ensure!(
            self.answer[*seen..].starts_with(piece),
            "an echo differs after {seen} bytes"
        );
        *seen += piece.len();
        Ok(())
    }
}

/// A connection, or one stream's handle on it.
pub(super) enum Connection {
    Http1(Http1),
    /// With the open stream, if there is one.
    Http2(Http2, Option<(SendStream<Bytes>, RecvStream)>),
    WebSocket(Box<WebSocketStream<Box<dyn Io>>>),
    Redis(Box<dyn Io>),
}

impl Connection {
    /// `None` if the service closes it.
    pub(super) async fn open(protocol: Protocol, io: Box<dyn Io>) -> Option<Self> {
        Some(match protocol {
            Protocol::Http1 | Protocol::Chunked => {
                let (sender, driver) = hyper::client::conn::http1::handshake(TokioIo::new(io))
                    .await
                    .ok()?;
                tokio::spawn(driver);
                Self::Http1(sender)
            }
            Protocol::Http2 | Protocol::Grpc | Protocol::GrpcStream => {
                let mut builder = h2::client::Builder::new();
                // As tonic's client has it.
                builder
                    .initial_window_size(2 << 20)
                    .initial_connection_window_size(1 << 30);
                let (sender, driver) = builder
                    .max_local_error_reset_streams(None)
                    .handshake(io)
                    .await
                    .ok()?;
                tokio::spawn(driver);
                Self::Http2(sender, None)
            }
            Protocol::WebSocket => {
                let config = Some(WebSocketConfig::default().read_buffer_size(16 * 1024));
                let (socket, _) = client_async_with_config("ws://service/ws", io, config)
                    .await
                    .ok()?;
                Self::WebSocket(Box::new(socket))
            }
            Protocol::Redis | Protocol::RedisGet => Self::Redis(io),
        })
    }

    pub(super) fn streams(self, count: usize) -> Vec<Self> {
        match self {
            Self::Http2(sender, _) => (0..count)
                .map(|_| Self::Http2(sender.clone(), None))
                .collect(),
            single => vec![single],
        }
    }

    /// Whether another exchange may follow one that has ended, well or not.
    pub(super) async fn goes_on(&mut self, was_served: bool) -> bool {
        match self {
            Self::Http1(sender) => was_served && sender.ready().await.is_ok(),
            Self::Http2(sender, stream) => {
                stream.take_if(|_| !was_served);
                sender.clone().ready().await.is_ok()
            }
            Self::WebSocket(_) | Self::Redis(_) => was_served,
        }
    }

    /// Without `reads`, it never ends unless the message is turned away.
    pub(super) async fn exchange(&mut self, payload: &Payload, reads: bool) -> Result<Outcome> {
        match self {
            Self::Http1(sender) => http1(sender, payload, reads).await,
            Self::Http2(sender, stream) => http2(sender, stream, payload, reads).await,
            Self::WebSocket(socket) => {
                or_cut!(socket.send(Message::Binary(payload.request.clone())).await);
                wait_unless(reads).await;
                let Some(Ok(Message::Binary(echo))) = socket.next().await else {
                    return Ok(Outcome::Cut);
                };
                ensure!(echo == payload.answer, "an echo differs");
                Ok(Outcome::Served)
            }
            Self::Redis(io) => {
                or_cut!(io.write_all(&payload.request).await);
                wait_unless(reads).await;
                let (mut seen, mut buffer) = (0, vec![0; payload.answer.len().min(64 * 1024)]);
                while seen < payload.answer.len() {
                    match or_cut!(io.read(&mut buffer).await) {
                        0 => return Ok(Outcome::Cut),
                        count => payload.check(&mut seen, &buffer[..count])?,
                    }
                }
                Ok(Outcome::Served)
            }
        }
    }
}

async fn wait_unless(reads: bool) {
    if !reads {
        pending().await
    }
}

async fn http1(sender: &mut Http1, payload: &Payload, reads: bool) -> Result<Outcome> {
    let mut request = Request::post("/echo").header("host", "service");
    if payload.protocol == Protocol::Chunked {
        request = request.header("transfer-encoding", "chunked");
    }
    or_cut!(sender.ready().await);
    let response = or_cut!(
        sender
            .send_request(request.body(Full::new(payload.request.clone()))?)
            .await
    );
    if let Some(outcome) = failure(response.status().as_u16(), response.headers())? {
        return Ok(outcome);
    }
    wait_unless(reads).await;
    let (mut body, mut seen) = (response.into_body(), 0);
    while let Some(frame) = body.frame().await {
        payload.check(&mut seen, &or_cut!(frame).into_data().unwrap_or_default())?;
    }
    ensure!(
        seen == payload.answer.len(),
        "an echo ends after {seen} bytes"
    );
    Ok(Outcome::Served)
}

async fn http2(
    sender: &Http2,
    open: &mut Option<(SendStream<Bytes>, RecvStream)>,
    payload: &Payload,
    reads: bool,
) -> Result<Outcome> {
    let is_unary = payload.protocol != Protocol::GrpcStream;
    let (upload, mut body) = match open.take() {
        Some((mut upload, body)) => {
            or_cut!(upload.send_data(payload.request.clone(), false));
            (upload, body)
        }
        None => {
            let head = match payload.protocol {
                Protocol::Grpc => client::call("/lab.v1.Lab/Echo"),
                Protocol::GrpcStream => client::call("/lab.v1.Lab/Chat"),
                _ => client::head("POST", "/echo"),
            };
            let (response, mut upload) =
                or_cut!(or_cut!(sender.clone().ready().await).send_request(head, false));
            or_cut!(upload.send_data(payload.request.clone(), is_unary));
            let response = or_cut!(response.await);
            if let Some(outcome) = failure(response.status().as_u16(), response.headers())? {
                return Ok(outcome);
            }
            (upload, response.into_body())
        }
    };
    wait_unless(reads).await;
    let mut seen = 0;
    while seen < payload.answer.len() {
        let Some(piece) = or_cut!(body.data().await.transpose()) else {
            let trailers = or_cut!(body.trailers().await).unwrap_or_default();
            let Some(outcome) = failure(200, &trailers)? else {
                bail!("an echo ends after {seen} bytes");
            };
            return Ok(outcome);
        };
        or_cut!(body.flow_control().release_capacity(piece.len()));
        payload.check(&mut seen, &piece)?;
    }
    match is_unary {
        true => drop(body.trailers().await),
        false => *open = Some((upload, body)),
    }
    Ok(Outcome::Served)
}

fn failure(status: u16, headers: &HeaderMap) -> Result<Option<Outcome>> {
    Ok(
        match (
            status,
            headers.get("grpc-status").map(|code| code.as_bytes()),
        ) {
            (200, None) => None,
            (503, _) | (200, Some(b"14" | b"8")) => Some(Outcome::Refused),
            (408, _) => Some(Outcome::Cut),
            _ => bail!("the answer was {status} with {headers:?}"),
        },
    )
}
