//! HTTP/2 frame by frame (RFC 9113), to see what a client library hides and do what it would not.

use std::{io, net::SocketAddr};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use super::{http1::connect, wait::soon};

#[derive(Debug)]
pub(crate) struct Frame {
    pub(crate) kind: u8,
    pub(crate) flags: u8,
    pub(crate) stream: u32,
    pub(crate) payload: Vec<u8>,
}

impl Frame {
    pub(crate) const DATA: u8 = 0;
    pub(crate) const HEADERS: u8 = 1;
    pub(crate) const RESET: u8 = 3;
    pub(crate) const SETTINGS: u8 = 4;
    pub(crate) const PING: u8 = 6;
    pub(crate) const GOAWAY: u8 = 7;
    pub(crate) const WINDOW_UPDATE: u8 = 8;
    pub(crate) const CONTINUATION: u8 = 9;

    pub(crate) const ACK: u8 = 1;
    pub(crate) const END_STREAM: u8 = 1;
    pub(crate) const END_HEADERS: u8 = 4;

    /// Whether this starts a 200 response, which HPACK's static table spells in one byte.
    pub(crate) fn is_ok(&self) -> bool {
        self.kind == Self::HEADERS && self.payload.first() == Some(&0x88)
    }

    pub(crate) fn ends(&self, stream: u32) -> bool {
        let carries_the_flag = matches!(self.kind, Self::DATA | Self::HEADERS);
        self.stream == stream && carries_the_flag && self.flags & Self::END_STREAM != 0
    }
}

pub(crate) struct Frames(BufReader<TcpStream>);

impl Frames {
    pub(crate) const PREFACE: &str = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

    /// Connects and grants the server all the flow-control credit that it could use.
    pub(crate) async fn connect(addr: SocketAddr) -> Self {
        let mut frames = Self(BufReader::new(connect(addr).await));
        let credit = (1_u32 << 30).to_be_bytes();
        let initial_window = [&[0, 4], &credit[..]].concat();
        frames.0.write_all(Self::PREFACE.as_bytes()).await.unwrap();
        let settings = frames.send(Frame::SETTINGS, 0, 0, &initial_window);
        settings.await.unwrap();
        let update = frames.send(Frame::WINDOW_UPDATE, 0, 0, &credit);
        update.await.unwrap();
        frames
    }

    /// Encodes short header fields as HPACK literals.
    pub(crate) fn fields(fields: &[(&str, &str)]) -> Vec<u8> {
        let text = |text: &str| {
            assert!(text.len() < 127, "the length must fit one byte");
            [&[text.len() as u8], text.as_bytes()].concat()
        };
        let field = |(name, value): &(&str, &str)| [vec![0], text(name), text(value)].concat();
        fields.iter().flat_map(field).collect()
    }

    /// The header block of a request.
    pub(crate) fn head(method: &str, path: &str) -> Vec<u8> {
        Self::fields(&[
            (":method", method),
            (":scheme", "http"),
            (":authority", "localhost"),
            (":path", path),
        ])
    }

    pub(crate) async fn send(
        &mut self,
        kind: u8,
        flags: u8,
        stream: u32,
        payload: &[u8],
    ) -> io::Result<()> {
        self.write(&Self::encode(kind, flags, stream, payload))
            .await
    }

    pub(crate) fn encode(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
        let length = &(payload.len() as u32).to_be_bytes()[1..];
        [length, &[kind, flags], &stream.to_be_bytes(), payload].concat()
    }

    pub(crate) async fn write(&mut self, frames: &[u8]) -> io::Result<()> {
        soon(self.0.write_all(frames)).await
    }

    /// Sends a whole `GET`.
    pub(crate) async fn get(&mut self, stream: u32, path: &str) -> io::Result<()> {
        let flags = Frame::END_HEADERS | Frame::END_STREAM;
        let head = Self::head("GET", path);
        self.send(Frame::HEADERS, flags, stream, &head).await
    }

    /// Reads a frame without answering it.
    pub(crate) async fn read(&mut self) -> io::Result<Frame> {
        let mut head = [0; 9];
        soon(self.0.read_exact(&mut head)).await?;
        let [a, b, c, kind, flags, stream @ ..] = head;
        let mut payload = vec![0; u32::from_be_bytes([0, a, b, c]) as usize];
        soon(self.0.read_exact(&mut payload)).await?;
        Ok(Frame {
            kind,
            flags,
            stream: u32::from_be_bytes(stream),
            payload,
        })
    }

    /// Reads a frame, and acknowledges settings and pings as a healthy client does.
    pub(crate) async fn next(&mut self) -> io::Result<Frame> {
        let frame = self.read().await?;
        // A write fails once the server has closed; what it sent before is still to be read.
        let _ = match (frame.kind, frame.flags) {
            (Frame::SETTINGS, 0) => self.send(frame.kind, Frame::ACK, 0, &[]).await,
            (Frame::PING, 0) => self.send(frame.kind, Frame::ACK, 0, &frame.payload).await,
            _ => Ok(()),
        };
        Ok(frame)
    }

    /// Reads on to the first frame that is `wanted`.
    #[track_caller]
    pub(crate) fn until(&mut self, wanted: impl Fn(&Frame) -> bool) -> impl Future<Output = Frame> {
        soon(async move {
            loop {
                let frame = self.next().await.expect("the connection ended first");
                if wanted(&frame) {
                    return frame;
                }
            }
        })
    }

    /// Reads on until the server closes or resets the connection.
    #[track_caller]
    pub(crate) fn closed(&mut self) -> impl Future<Output = ()> {
        soon(async { while self.next().await.is_ok() {} })
    }
}
