//! An open WebSocket.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use axum::Error;
use bosun_engine::memory::{Charge, Kind};
use bosun_engine::net::Connection;
use bosun_engine::stats::Limit;
use bytes::Bytes;
use futures_util::{FutureExt, Sink, SinkExt, Stream, StreamExt};
use http::HeaderValue;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::{self, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{self, Message as Wire};

use super::metered::Metered;
use super::{CloseFrame, Message, close_code};

/// The read buffer, and the unsent bytes from which a write does not wait for a flush.
const BUFFER: usize = 4 * 1024;

/// A stream and a sink of [`Message`]s. Pings are answered while the stream is being read.
pub struct WebSocket {
    /// `None` only while the stream is being replaced to free its buffers.
    stream: Option<WebSocketStream<Metered>>,
    protocol: Option<HeaderValue>,
    /// The charge for the write buffer, which has grown to the largest message sent.
    sent: Charge,
    /// A sender is waiting, or has left messages unflushed.
    is_sending: bool,
    is_closing: bool,
}

impl WebSocket {
    pub(super) fn new(
        connection: Connection,
        max_message_size: Option<usize>,
        protocol: Option<HeaderValue>,
    ) -> Self {
        let account = &connection.state().account;
        let limit = max_message_size.unwrap_or(account.budget().usual_message);
        let config = WebSocketConfig::default()
            .read_buffer_size(BUFFER)
            .write_buffer_size(BUFFER)
            .max_message_size(Some(limit))
            .max_frame_size(Some(limit));
        Self {
            sent: account.charge(Kind::Payload, 0),
            stream: Some(open(Metered::new(connection, limit), config)),
            protocol,
            is_sending: false,
            is_closing: false,
        }
    }

    /// The next message, or `None` once the socket has closed.
    pub async fn recv(&mut self) -> Option<Result<Message, Error>> {
        self.next().await
    }

    /// Sends a message, and waits until the kernel has it.
    pub async fn send(&mut self, message: Message) -> Result<(), Error> {
        SinkExt::send(self, message).await
    }

    /// The subprotocol that was agreed, if any.
    pub fn protocol(&self) -> Option<&HeaderValue> {
        self.protocol.as_ref()
    }

    fn stream(&mut self) -> &mut WebSocketStream<Metered> {
        self.stream.as_mut().expect("it is put back at once")
    }

    /// tungstenite's buffers never shrink, so a socket that has carried a large message gets new
    /// buffers as soon as the old ones are empty.
    fn release_buffers(&mut self) {
        let has_sent_much = self.sent.bytes() > BUFFER;
        let is_busy = self.is_sending || self.is_closing;
        let metered = self.stream().get_ref();
        let has_grown = has_sent_much || metered.intake.held() > 0;
        // A pong may be waiting behind a full socket.
        let is_blocked = metered.connection.state().is_write_blocked();
        if !has_grown || !metered.is_drained || is_busy || is_blocked {
            return;
        }
        if let Some(stream) = self.stream.take() {
            let config = *stream.get_config();
            let mut metered = stream.into_inner();
            metered.intake.handled(0);
            self.stream = Some(open(metered, config));
            self.sent.set(0);
        }
    }

    /// Sends close code 1009, if the socket can take the frame at once.
    fn refuse_as_too_large(&mut self) {
        let stream = self.stream();
        stream.get_ref().connection.state().report(Limit::MaxBody);
        let frame = protocol::CloseFrame {
            code: close_code::SIZE.into(),
            reason: "the message is too large".into(),
        };
        let _ = stream.send(Wire::Close(Some(frame))).now_or_never();
    }
}

fn open(metered: Metered, config: WebSocketConfig) -> WebSocketStream<Metered> {
    let stream = WebSocketStream::from_raw_socket(metered, Role::Server, Some(config));
    stream.now_or_never().expect("it does no I/O")
}

impl Stream for WebSocket {
    type Item = Result<Message, Error>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        let Poll::Ready(next) = this.stream().poll_next_unpin(cx) else {
            this.release_buffers();
            return Poll::Pending;
        };
        this.is_closing |= matches!(next, None | Some(Err(_) | Ok(Wire::Close(_))));
        if let Some(Err(tungstenite::Error::Capacity(_))) = next {
            this.refuse_as_too_large();
        }
        Poll::Ready(next.map(|next| from_wire(next.map_err(Error::new)?)))
    }
}

impl Sink<Message> for WebSocket {
    type Error = Error;

    fn poll_ready(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.is_sending = true;
        self.stream().poll_ready_unpin(cx).map_err(Error::new)
    }

    fn start_send(mut self: Pin<&mut Self>, message: Message) -> Result<(), Error> {
        let message = to_wire(message)?;
        self.is_closing |= message.is_close();
        let admitted = self.sent.try_grow_to(message.len());
        let metered = self.stream().get_mut();
        metered.settle();
        if let Err(error) = admitted {
            metered.connection.state().report(Limit::Memory);
            return Err(Error::new(error));
        }
        self.stream().start_send_unpin(message).map_err(Error::new)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        ready!(self.stream().poll_flush_unpin(cx)).map_err(Error::new)?;
        self.is_sending = false;
        self.release_buffers();
        Poll::Ready(Ok(()))
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.is_closing = true;
        self.stream().poll_close_unpin(cx).map_err(Error::new)
    }
}

impl fmt::Debug for WebSocket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WebSocket")
            .field("protocol", &self.protocol)
            .finish_non_exhaustive()
    }
}

/// The same text, as axum's type or tungstenite's. Neither converts to the other in public.
fn text<T>(text: impl Into<Bytes>) -> Result<T, Error>
where
    T: TryFrom<Bytes, Error = std::str::Utf8Error>,
{
    T::try_from(text.into()).map_err(Error::new)
}

fn from_wire(message: Wire) -> Result<Message, Error> {
    Ok(match message {
        Wire::Text(content) => Message::Text(text(content)?),
        Wire::Binary(data) => Message::Binary(data),
        Wire::Ping(data) => Message::Ping(data),
        Wire::Pong(data) => Message::Pong(data),
        Wire::Close(None) => Message::Close(None),
        Wire::Close(Some(frame)) => Message::Close(Some(CloseFrame {
            code: frame.code.into(),
            reason: text(frame.reason)?,
        })),
        Wire::Frame(_) => unreachable!("tungstenite yields whole messages"),
    })
}

fn to_wire(message: Message) -> Result<Wire, Error> {
    Ok(match message {
        Message::Text(content) => Wire::Text(text(content)?),
        Message::Binary(data) => Wire::Binary(data),
        Message::Ping(data) => Wire::Ping(data),
        Message::Pong(data) => Wire::Pong(data),
        Message::Close(None) => Wire::Close(None),
        Message::Close(Some(frame)) => Wire::Close(Some(protocol::CloseFrame {
            code: frame.code.into(),
            reason: text(frame.reason)?,
        })),
    })
}
