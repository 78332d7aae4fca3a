//! Reads a [`Source`], and keeps the request's clocks while it waits for the peer or for memory.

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

use super::Source;
use crate::connection::{Busy, HttpConnection};

pub(super) enum ReadError {
    /// The peer reset the stream, closed the connection, or broke the protocol.
    Broken(BoxError),
    Stalled(Silence),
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
    pub(super) intake: Intake,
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
            intake: Intake::default(),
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

    /// Waits for room to hand a message over as far as `message` says. `is_first` if the handler has
    /// yet to get anything that it could act on.
    #[inline]
    pub(super) fn poll_admit(
        &mut self,
        cx: &mut Context<'_>,
        message: Progress,
        is_first: bool,
    ) -> Poll<Result<(), ReadError>> {
        let (connection, window) = (&self.busy.0, |waker: &_| self.source.buffered(waker));
        let turn = (self.intake).poll_admit(cx, &connection.net, message, is_first, window);
        if let Source::Http2(inbox) = &self.source
            && message.length > SMALL_MESSAGE
        {
            inbox.set_admitted(turn.is_ready() && message.seen < message.length);
        }
        let Poll::Ready(turn) = turn else {
            (connection.is_held_back).store(matches!(self.source, Source::Http1(_)), Relaxed);
            self.wait(LONGEST_WAIT);
            return Poll::Pending;
        };
        self.stop_waiting();
        Poll::Ready(turn.map_err(|OutOfMemory| self.fail(ReadError::OutOfMemory)))
    }

    /// Waits until the handler may be told that the body has failed. A refusal waits here only if
    /// the response has begun. Otherwise the response waits, when the handler's memory is free.
    #[cold]
    pub(super) fn poll_failure_due(&mut self, cx: &mut Context<'_>) -> Poll<()> {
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
        // Not for ever, in case the handler stops reading and keeps the body.
        if self.pauses_timeout {
            self.context.restart_timeout(now + longest);
        }
    }

    #[inline]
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

/// What the handler has read stays in memory after the body is gone.
impl Drop for BodyReader {
    #[inline]
    fn drop(&mut self) {
        self.stop_waiting();
        if let Some(reservation) = self.intake.take_reservation() {
            self.context.body.keep(reservation);
        }
    }
}
