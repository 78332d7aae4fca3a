//! A response's body, which keeps its request going until the last byte.

use std::cell::Cell;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};

use axum::BoxError;
use axum::body::Body;
use bytes::{Buf, Bytes};
use http::HeaderMap;
use http_body::{Body as _, Frame, SizeHint};
use tonic::{Code, Status};

use super::alarm::Alarm;
use super::exchange::{Exchange, Panicked};
use crate::context::grpc_headers;
use crate::error::Error;
use crate::os::clock::Moment;

/// A large body is handed over in pieces, so that HTTP/1 copies little of it at a time and an
/// HTTP/2 client's progress can be seen.
const PIECE: usize = 64 * 1024;

type Polled = Poll<Option<Result<Frame<Chunk>, BoxError>>>;

pub(super) struct Download {
    body: Body,
    /// The rest of a frame that was too large for one piece.
    rest: Bytes,
    alarm: Alarm,
    unsent: Unsent,
    exchange: Exchange,
}

impl Download {
    #[inline]
    pub(super) fn new(body: Body, exchange: Exchange, unsent: Unsent) -> Self {
        Self {
            body,
            rest: Bytes::new(),
            alarm: Alarm::default(),
            unsent,
            exchange,
        }
    }

    #[inline]
    fn poll_body(&mut self, cx: &mut Context<'_>) -> Result<Polled, Panicked> {
        let polled = if self.rest.is_empty() {
            let body = Pin::new(&mut self.body);
            self.exchange.run(|| body.poll_frame(cx))?
        } else {
            Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.rest)))))
        };
        let piece = |mut bytes: Bytes| {
            if bytes.len() > PIECE {
                self.rest = bytes.split_off(PIECE);
            }
            Chunk {
                bytes,
                _unsent: self.unsent.clone(),
            }
        };
        Ok(polled
            .map_ok(|frame| frame.map_data(piece))
            .map_err(Into::into))
    }

    #[inline]
    fn poll_http(&mut self, cx: &mut Context<'_>) -> Polled {
        // The status has gone out. Failing the body is the only way left to tell the client.
        let failed = |Panicked| Poll::Ready(Some(Err("the response panicked".into())));
        let polled = self.poll_body(cx).unwrap_or_else(failed);
        AWAITING.set(Some(match polled {
            Poll::Ready(_) => Awaiting::Peer,
            Poll::Pending => Awaiting::Handler,
        }));
        polled
    }

    fn poll_grpc(&mut self, cx: &mut Context<'_>) -> Polled {
        let deadline = self.exchange.context().deadline();
        // A stream that is always ready would never reach the alarm. A message is not cut short.
        if self.rest.is_empty() && deadline != Moment::NEVER && deadline <= Moment::now() {
            return self.fail_grpc(Error::timed_out());
        }
        let frame = match self.poll_body(cx) {
            Ok(Poll::Ready(frame)) => frame,
            Err(Panicked) => return self.fail_grpc(Error::opaque()),
            Ok(Poll::Pending) => {
                ready!(self.alarm.poll(cx, deadline));
                return self.fail_grpc(Error::timed_out());
            }
        };
        let code = match &frame {
            Some(Ok(frame)) => frame.trailers_ref().and_then(grpc_headers::code),
            Some(Err(_)) => Some(Code::Internal),
            None => None,
        };
        if let Some(code) = code.or(self.exchange.context().grpc_code.get().copied()) {
            self.exchange.set_code(code);
        }
        Poll::Ready(frame)
    }

    /// Ends the stream with a status of Bosun's.
    #[cold]
    fn fail_grpc(&mut self, error: Error) -> Polled {
        let _ = self.exchange.run(|| self.body = Body::empty());
        self.exchange.context().set_timeout(None);
        self.exchange.set_code(error.code());
        let mut trailers = HeaderMap::new();
        let added = Status::from(error).add_header(&mut trailers);
        Poll::Ready(Some(match added {
            Ok(()) => Ok(Frame::trailers(trailers)),
            Err(status) => Err(status.into()),
        }))
    }
}

impl http_body::Body for Download {
    type Data = Chunk;
    type Error = BoxError;

    #[inline]
    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        if self.exchange.is_grpc() {
            self.poll_grpc(cx)
        } else {
            self.poll_http(cx)
        }
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.body.is_end_stream()
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        self.body.size_hint() + SizeHint::with_exact(self.rest.len() as u64)
    }
}

/// Whom an HTTP response on an HTTP/2 stream is waiting for.
#[derive(Clone, Copy)]
pub(super) enum Awaiting {
    /// It has handed over a piece, and is not asked for another until there is window for it.
    Peer,
    Handler,
}

thread_local! {
    /// hyper gives a stream's task no access to the body inside it, so the body leaves word here.
    static AWAITING: Cell<Option<Awaiting>> = const { Cell::new(None) };
}

/// Polls a stream's task, and says what its body was left waiting for, if the body was polled.
pub(super) fn observe<T>(poll: impl FnOnce() -> T) -> (T, Option<Awaiting>) {
    AWAITING.set(None);
    (poll(), AWAITING.get())
}

/// Counts, by its clones, the response data that an HTTP/2 connection has yet to write. A stream's
/// task ends before its last piece is out, so nothing else shows that.
#[derive(Clone, Default)]
pub(super) struct Unsent {
    _count: Option<Arc<()>>,
}

impl Unsent {
    pub(super) fn tracked() -> (Self, UnsentWatch) {
        let count = Arc::new(());
        let watch = UnsentWatch(Arc::downgrade(&count));
        let _count = Some(count);
        (Self { _count }, watch)
    }
}

pub(super) struct UnsentWatch(Weak<()>);

impl UnsentWatch {
    pub(super) fn any(&self) -> bool {
        self.0.strong_count() > 1
    }
}

pub(super) struct Chunk {
    bytes: Bytes,
    _unsent: Unsent,
}

impl Buf for Chunk {
    #[inline]
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    #[inline]
    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
    }
}
