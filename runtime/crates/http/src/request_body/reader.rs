//! Reads a [`RawBody`], and manages the request's timeouts while it waits for the peer or for
//! memory.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::BoxError;
use bosun_context::{BodyFailure, RequestContext};
use bosun_engine::memory::{LONGEST_WAIT, OutOfMemory, Progress, SMALL_MESSAGE};
use bosun_engine::net::{Intake, Silence};
use bosun_engine::os::clock::Moment;
use bosun_engine::stats::Shed;
use bytes::Bytes;
use http_body::{Body, Frame};

use super::raw::RawBody;
use crate::connection::{Busy, HttpConnection};

/// Why a body could not be read to its end.
pub enum ReadError {
    /// The peer reset the stream, closed the connection, or broke the protocol.
    Broken(BoxError),
    /// The peer sent nothing for too long.
    Stalled(Silence),
    /// The memory budget refused the body.
    OutOfMemory,
}

/// How long the peer may keep the reader waiting.
#[derive(Clone, Copy, PartialEq)]
pub enum ReadTimeout {
    /// For `BOSUN_IO_TIMEOUT`.
    Always,
    /// Until another request needs the memory that this one holds.
    WhenMemoryIsShort,
    /// For any time.
    Never,
}

/// Reads a request's frames. The body type that wraps the reader finds where messages begin and
/// end, and asks for their memory with [`poll_admit`](Self::poll_admit).
pub struct BodyReader {
    pub(super) source: RawBody,
    /// The memory that is reserved for the current message.
    pub intake: Intake,
    /// The request that the body belongs to.
    pub context: Arc<RequestContext>,
    /// Whether the request's timeout is paused while the body is awaited. A gRPC deadline never
    /// pauses.
    pauses_timeout: bool,
    waiting_since: Moment,
    busy: Busy,
}

impl BodyReader {
    pub(crate) fn new(
        source: RawBody,
        connection: &Arc<HttpConnection>,
        context: &Arc<RequestContext>,
    ) -> Self {
        Self {
            source,
            intake: Intake::default(),
            context: Arc::clone(context),
            pauses_timeout: !context.is_grpc(),
            waiting_since: Moment::NEVER,
            busy: Busy::new(connection),
        }
    }

    /// The connection that the body arrives on.
    pub fn connection(&self) -> &Arc<HttpConnection> {
        &self.busy.0
    }

    /// Whether the body is being read from an HTTP/1 socket.
    pub fn is_http1(&self) -> bool {
        matches!(self.source, RawBody::Http1(_))
    }

    /// Whether every frame has been read.
    pub fn is_end_stream(&self) -> bool {
        self.source.is_end_stream()
    }

    /// The next frame, or a failure once the peer has been silent for `read_timeout`.
    pub fn poll_frame(
        &mut self,
        cx: &mut Context<'_>,
        read_timeout: ReadTimeout,
    ) -> Poll<Option<Result<Frame<Bytes>, ReadError>>> {
        let Poll::Ready(frame) = Pin::new(&mut self.source).poll_frame(cx) else {
            let silence = ready!(self.poll_peer(cx, read_timeout));
            return Poll::Ready(Some(Err(self.fail(ReadError::Stalled(silence)))));
        };
        self.stop_waiting();
        Poll::Ready(frame.map(|frame| match frame {
            Ok(frame) => {
                (self.intake).received(frame.data_ref().map_or(0, Bytes::len));
                Ok(frame)
            }
            Err(error) if error.is::<OutOfMemory>() => Err(self.fail(ReadError::OutOfMemory)),
            Err(error) => Err(ReadError::Broken(error)),
        }))
    }

    /// Waits for the memory to hand a message to the handler, as far as `message` says. `is_first`
    /// is true if the handler has not yet received anything that it could act on.
    pub fn poll_admit(
        &mut self,
        cx: &mut Context<'_>,
        message: Progress,
        is_first: bool,
    ) -> Poll<Result<(), ReadError>> {
        let (connection, window) = (&self.busy.0, |waker: &_| self.source.buffered(waker));
        let turn = (self.intake).poll_admit(cx, &connection.net, message, is_first, window);
        if let RawBody::Http2(inbox) = &self.source
            && message.length > SMALL_MESSAGE
        {
            inbox.set_admitted(turn.is_ready() && message.seen < message.length);
        }
        let Poll::Ready(turn) = turn else {
            (connection.is_held_back).store(self.is_http1(), Relaxed);
            self.wait(LONGEST_WAIT);
            return Poll::Pending;
        };
        self.stop_waiting();
        Poll::Ready(turn.map_err(|OutOfMemory| self.fail(ReadError::OutOfMemory)))
    }

    /// Waits until the handler may be told that the body has failed. A refusal is delayed here only
    /// if the response has begun. Otherwise the response is delayed, after the handler's memory is
    /// freed.
    #[cold]
    pub fn poll_failure_due(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let body = &self.context.body;
        let mut refusal = body.refusal.lock();
        if let Some(wait) = refusal.as_mut().filter(|_| body.is_answered.load(Relaxed)) {
            ready!(wait.as_mut().poll(cx));
            *refusal = None;
        }
        Poll::Ready(())
    }

    fn poll_peer(&mut self, cx: &mut Context<'_>, read_timeout: ReadTimeout) -> Poll<Silence> {
        let io_timeout = self.busy.0.net.service.timeouts.io;
        self.wait(io_timeout);
        let (connection, window) = (&self.busy.0, |waker: &_| self.source.buffered(waker));
        let due = match read_timeout {
            ReadTimeout::Never => {
                self.intake.excuse_peer();
                return Poll::Pending;
            }
            ReadTimeout::WhenMemoryIsShort => Moment::NEVER,
            // A client may send its streams one after another.
            ReadTimeout::Always if connection.net.account.waiters() > 0 => {
                connection.upload_progress.set(Moment::now());
                Moment::now() + io_timeout
            }
            ReadTimeout::Always => {
                self.waiting_since.max(connection.upload_progress.get()) + io_timeout
            }
        };
        self.intake.poll_peer(cx, &connection.net, due, window)
    }

    fn wait(&mut self, longest: Duration) {
        let now = Moment::now();
        self.waiting_since = self.waiting_since.min(now);
        self.context.body.is_waiting.store(true, Relaxed);
        // The pause is bounded, in case the handler stops reading and keeps the body.
        if self.pauses_timeout {
            self.context.restart_timeout(now + longest);
        }
    }

    fn stop_waiting(&mut self) {
        if self.waiting_since != Moment::NEVER {
            self.waiting_since = Moment::NEVER;
            self.context.body.is_waiting.store(false, Relaxed);
            if self.busy.0.is_held_back.swap(false, Relaxed) {
                self.busy.0.net.handle.wake();
            }
            if self.pauses_timeout {
                self.context.restart_timeout(Moment::now());
            }
        }
    }

    #[cold]
    fn fail(&mut self, error: ReadError) -> ReadError {
        let failure = match error {
            ReadError::OutOfMemory => {
                let stats = self.connection().stats();
                stats.requests_refused(Shed::Memory).increment();
                *self.context.body.refusal.lock() = self.source.refuse(&self.busy.0.net);
                BodyFailure::OutOfMemory
            }
            _ => BodyFailure::Stalled,
        };
        let _ = self.context.body.failure.set(failure);
        self.source.abandon();
        self.intake.finish();
        error
    }
}

/// The reservation passes to the request, since what the handler has read outlives the body.
impl Drop for BodyReader {
    fn drop(&mut self) {
        self.stop_waiting();
        if let Some(reservation) = self.intake.take_reservation() {
            self.context.body.keep(reservation);
        }
    }
}
