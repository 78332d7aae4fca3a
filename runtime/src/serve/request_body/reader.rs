//! Reads a [`Source`], and keeps the request's clocks while it waits for the peer or for memory.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use axum::BoxError;
use bytes::Bytes;
use http_body::{Body, Frame};

use super::Source;
use crate::context::{BodyFailure, RequestContext};
use crate::memory::SMALL_MESSAGE;
use crate::net::{MessageReceiver, OutOfMemory};
use crate::os::clock::Moment;
use crate::serve::connection::{Busy, HttpConnection};
use crate::stats::Shed;

pub(super) enum ReadError {
    /// The peer reset the stream, closed the connection, or broke the protocol.
    Broken(BoxError),
    Stalled,
    OutOfMemory,
}

/// How long the peer may keep the reader waiting.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ReadTimeout {
    /// For `BOSUN_IO_TIMEOUT`.
    Always,
    /// For as long as nobody else needs the room.
    WhenMemoryIsShort,
    Never,
}

pub(super) struct BodyReader {
    pub(super) source: Source,
    pub(super) receiver: MessageReceiver,
    pub(super) context: Arc<RequestContext>,
    /// Whether the request's timeout stands still while its body is awaited. A gRPC deadline runs.
    pauses_timeout: bool,
    waiting_since: Moment,
    busy: Busy,
}

impl BodyReader {
    #[inline]
    pub(super) fn new(
        source: Source,
        connection: &Arc<HttpConnection>,
        context: &Arc<RequestContext>,
    ) -> Self {
        Self {
            source,
            receiver: MessageReceiver::new(),
            context: Arc::clone(context),
            pauses_timeout: !context.is_grpc(),
            waiting_since: Moment::NEVER,
            busy: Busy::new(connection),
        }
    }

    #[inline]
    pub(super) fn connection(&self) -> &HttpConnection {
        &self.busy.0
    }

    #[inline]
    pub(super) fn poll_frame(
        &mut self,
        cx: &mut Context<'_>,
        read_timeout: ReadTimeout,
    ) -> Poll<Option<Result<Frame<Bytes>, ReadError>>> {
        let Poll::Ready(frame) = Pin::new(&mut self.source).poll_frame(cx) else {
            ready!(self.poll_stalled(cx, read_timeout));
            return Poll::Ready(Some(Err(self.fail(ReadError::Stalled))));
        };
        self.stop_waiting();
        Poll::Ready(frame.map(|frame| match frame {
            Ok(frame) => {
                (self.receiver).received(frame.data_ref().map_or(0, Bytes::len));
                Ok(frame)
            }
            Err(error) if error.is::<OutOfMemory>() => Err(self.fail(ReadError::OutOfMemory)),
            Err(error) => Err(ReadError::Broken(error)),
        }))
    }

    /// Waits for room to hand over `bytes` of a message that will come to `size`.
    ///
    /// A small message that the handler has seen none of is refused instead. Flow control cannot
    /// push back on it, so waiting would hold as much memory as going on.
    #[inline]
    pub(super) fn poll_reserve(
        &mut self,
        cx: &mut Context<'_>,
        (bytes, size): (usize, usize),
        copies: usize,
        is_first: bool,
    ) -> Poll<Result<(), ReadError>> {
        let net = &self.busy.0.net;
        match self.receiver.poll_reserve(cx, net, bytes, size, copies) {
            Poll::Ready(Ok(())) => {
                self.stop_waiting();
                Poll::Ready(Ok(()))
            }
            Poll::Pending if size > SMALL_MESSAGE || !is_first => {
                self.wait();
                // A client may send its streams one after another.
                self.busy.0.upload_progress.set(Moment::now());
                Poll::Pending
            }
            _ => Poll::Ready(Err(self.fail(ReadError::OutOfMemory))),
        }
    }

    fn poll_stalled(&mut self, cx: &mut Context<'_>, read_timeout: ReadTimeout) -> Poll<()> {
        self.wait();
        let connection = &self.busy.0;
        let due = match read_timeout {
            ReadTimeout::Never => return Poll::Pending,
            ReadTimeout::WhenMemoryIsShort => Moment::NEVER,
            ReadTimeout::Always => {
                let since = self.waiting_since.max(connection.upload_progress.get());
                since + connection.net.service.timeouts.io
            }
        };
        self.receiver.poll_stalled(cx, &connection.net, due)
    }

    fn wait(&mut self) {
        let now = Moment::now();
        self.waiting_since = self.waiting_since.min(now);
        self.context.body.is_waiting.store(true, Relaxed);
        // Not for ever, in case the handler stops reading and keeps the body.
        if self.pauses_timeout {
            let io_timeout = self.busy.0.net.service.timeouts.io;
            self.context.restart_timeout(now + io_timeout);
        }
    }

    #[inline]
    fn stop_waiting(&mut self) {
        if self.waiting_since != Moment::NEVER {
            self.waiting_since = Moment::NEVER;
            self.context.body.is_waiting.store(false, Relaxed);
            if self.pauses_timeout {
                self.context.restart_timeout(Moment::now());
            }
        }
    }

    #[cold]
    fn fail(&mut self, error: ReadError) -> ReadError {
        let failure = match error {
            ReadError::OutOfMemory => {
                let connection = self.connection();
                connection.net.account.budget().note_refusal();
                connection
                    .stats()
                    .requests_refused(Shed::Memory)
                    .increment();
                BodyFailure::OutOfMemory
            }
            _ => BodyFailure::Stalled,
        };
        let _ = self.context.body.failure.set(failure);
        self.source.abandon();
        error
    }
}

/// What the handler has read stays in memory after the body is gone.
impl Drop for BodyReader {
    #[inline]
    fn drop(&mut self) {
        self.stop_waiting();
        if let Some(reservation) = self.receiver.reservation.take() {
            self.context.body.keep(reservation);
        }
    }
}
