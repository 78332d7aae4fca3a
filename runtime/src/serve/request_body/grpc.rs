//! A gRPC request's body, charged for its largest message.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::HeaderMap;
use http_body::{Body, Frame};
use tonic::Status;

use super::decompress::Decompressor;
use super::reader::{ReadError, ReadTimeout};
use super::{BodyReader, Source};
use crate::context::RequestContext;
use crate::decoding::Deframer;
use crate::net::OutOfMemory;
use crate::serve::connection::HttpConnection;

/// tonic's buffer, which keeps its size until the stream ends, and the decoded message.
const COPIES: usize = 2;

type GrpcPoll<T> = Poll<Option<Result<T, Status>>>;

pub(in crate::serve) struct GrpcBody {
    reader: BodyReader,
    deframer: Deframer,
    /// Received, and not yet handed over.
    pending: Bytes,
    decompressor: Option<Box<Decompressor>>,
    /// A compressed message is complete, and not yet handed over.
    has_compressed: bool,
    /// The handler has had a whole message, so it may have acted on the call.
    has_started: bool,
    /// A failure is repeated, so that it cannot be taken for the stream's end.
    failure: Option<Box<Status>>,
}

impl GrpcBody {
    #[inline]
    pub(in crate::serve) fn new(
        source: Source,
        headers: &mut HeaderMap,
        connection: &Arc<HttpConnection>,
        context: &Arc<RequestContext>,
    ) -> Self {
        Self {
            reader: BodyReader::new(source, connection, context),
            deframer: Deframer::default(),
            pending: Bytes::new(),
            decompressor: Decompressor::take(headers, connection.server().settings.max_body),
            has_compressed: false,
            has_started: false,
            failure: None,
        }
    }

    #[inline]
    fn poll_next(&mut self, cx: &mut Context<'_>) -> GrpcPoll<Frame<Bytes>> {
        loop {
            if self.has_compressed {
                return self.poll_decompressed(cx).map(Some).map_ok(Frame::data);
            }
            while self.pending.is_empty() {
                match ready!(self.reader.poll_frame(cx, self.read_timeout())) {
                    Some(Ok(frame)) if frame.is_data() => {
                        self.pending = frame.into_data().unwrap_or_default();
                    }
                    Some(Err(error)) => return Poll::Ready(Some(Err(self.status(error)))),
                    // tonic has not seen the start of a compressed message.
                    _ if self.decompressor.is_some() && self.deframer.is_mid_message() => {
                        let status = Status::internal("the stream ended inside a message");
                        return Poll::Ready(Some(Err(status)));
                    }
                    Some(Ok(trailers)) => return Poll::Ready(Some(Ok(trailers))),
                    None => return Poll::Ready(None),
                }
            }
            let (deframer, completed) = ready!(self.poll_room(cx))?;
            let Some(decompressor) = &mut self.decompressor else {
                self.deframer = deframer;
                self.delivered(completed);
                return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.pending)))));
            };
            let plain = decompressor.feed(&mut self.deframer, &mut self.pending)?;
            if let Some(plain) = plain {
                self.delivered(self.deframer.is_complete());
                return Poll::Ready(Some(Ok(Frame::data(plain))));
            }
            self.has_compressed = self.deframer.is_complete();
        }
    }

    /// Waits for room for the pending bytes. Returns the deframer as it will be after them, and
    /// whether they complete a message. A decompressor takes them a part at a time.
    #[inline]
    fn poll_room(&mut self, cx: &mut Context<'_>) -> Poll<Result<(Deframer, bool), Status>> {
        let max_body = self.reader.connection().server().settings.max_body;
        let (mut deframer, mut rest) = (self.deframer, &self.pending[..]);
        let (mut largest, mut completed) = ((0, 0), false);
        while !rest.is_empty() {
            rest = &rest[deframer.advance(rest)..];
            completed |= deframer.is_complete();
            let (seen, size) = (deframer.seen(), deframer.size().unwrap_or(0));
            // tonic refuses an oversized message by its prefix, which must not wait for room.
            let is_new = seen <= self.pending.len();
            let size = if is_new && size > max_body {
                seen
            } else {
                size
            };
            largest = largest.max((seen, size));
            if self.decompressor.is_some() {
                break;
            }
        }
        ready!(self.poll_reserve(cx, largest))?;
        Poll::Ready(Ok((deframer, completed)))
    }

    #[inline]
    fn poll_reserve(
        &mut self,
        cx: &mut Context<'_>,
        message: (usize, usize),
    ) -> Poll<Result<(), Status>> {
        let room = (self.reader).poll_reserve(cx, message, COPIES, !self.has_started);
        room.map_err(|error| self.status(error))
    }

    /// While it waits for room, only the compressed form is kept.
    fn poll_decompressed(&mut self, cx: &mut Context<'_>) -> Poll<Result<Bytes, Status>> {
        let known = self.decompressor().size;
        if let Some(size) = known {
            ready!(self.poll_reserve(cx, (size, size)))?;
        }
        let message = self.decompressor().decompress()?;
        ready!(self.poll_reserve(cx, (message.len(), message.len())))?;
        self.decompressor().next_message();
        self.has_compressed = false;
        self.delivered(true);
        Poll::Ready(Ok(message))
    }

    fn decompressor(&mut self) -> &mut Decompressor {
        let decompressor = self.decompressor.as_mut();
        decompressor.expect("only a decompressor completes a compressed message")
    }

    #[inline]
    fn delivered(&mut self, completed: bool) {
        if completed {
            self.has_started = true;
            self.reader.receiver.restart();
        }
    }

    /// A stream may be silent between messages, and so may one whose server speaks first.
    #[inline]
    fn read_timeout(&self) -> ReadTimeout {
        let is_under_way = self.has_started || self.reader.context.body.is_answered.load(Relaxed);
        match self.reader.source {
            // gRPC-Web, where no ping would find a dead peer.
            Source::Http1(_) => ReadTimeout::Always,
            _ if is_under_way && !self.deframer.is_mid_message() => ReadTimeout::Never,
            _ => ReadTimeout::WhenMemoryIsShort,
        }
    }

    #[cold]
    fn status(&self, error: ReadError) -> Status {
        const STALLED: &str = "the client sent too little of its message for BOSUN_IO_TIMEOUT";
        match error {
            // tonic takes CANCELLED for a clean end, and the handler would commit half an upload.
            ReadError::Broken(_) => Status::aborted("the client abandoned the stream"),
            ReadError::Stalled => Status::aborted(STALLED),
            ReadError::OutOfMemory if self.has_started => {
                Status::resource_exhausted(OutOfMemory.to_string())
            }
            ReadError::OutOfMemory => Status::unavailable(OutOfMemory.to_string()),
        }
    }
}

impl Body for GrpcBody {
    type Data = Bytes;
    type Error = Status;

    #[inline]
    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> GrpcPoll<Frame<Bytes>> {
        if let Some(status) = &self.failure {
            return Poll::Ready(Some(Err(Status::clone(status))));
        }
        let polled = self.poll_next(cx);
        if let Poll::Ready(Some(Err(status))) = &polled {
            self.failure = Some(Box::new(status.clone()));
        }
        polled
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        let has_nothing = self.pending.is_empty() && !self.has_compressed && self.failure.is_none();
        has_nothing && !self.deframer.is_mid_message() && self.reader.source.is_end_stream()
    }
}
