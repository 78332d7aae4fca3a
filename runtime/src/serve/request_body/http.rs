//! An HTTP request's body, charged for as much of it as the handler holds.

use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};

use axum::BoxError;
use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use super::expect::{ExpectProbe, watched};
use super::reader::{ReadError, ReadTimeout};
use super::{BodyReader, Source};
use crate::context::RequestContext;
use crate::net::OutOfMemory;
use crate::serve::connection::HttpConnection;

/// A smaller chunk is copied, since it would keep a whole read buffer alive.
const COPY_BELOW: usize = 8 * 1024;
/// What keeping a chunk costs beyond its bytes.
const CHUNK_OVERHEAD: usize = 64;

pub(in crate::serve) struct HttpBody {
    reader: BodyReader,
    /// Received, and waiting for room.
    pending: Option<Bytes>,
    /// What the handler is taken to hold.
    held: usize,
    has_started: bool,
    /// `None` for a body that is announced within `BOSUN_MAX_BODY`, which any route may buffer.
    /// Otherwise it is alive while the handler keeps the oldest chunk that is charged for.
    oldest: Option<Weak<()>>,
    probe: Option<ExpectProbe>,
    /// A failure is repeated, so that it cannot be taken for the body's end.
    has_failed: bool,
}

impl HttpBody {
    #[inline]
    pub(in crate::serve) fn new(
        source: Source,
        connection: &Arc<HttpConnection>,
        context: &Arc<RequestContext>,
    ) -> Self {
        let (server, size) = (connection.server(), source.size_hint());
        let max_body = server.settings.max_body as u64;
        let may_be_buffered = size.upper().is_some_and(|size| size <= max_body);
        let probe = (source.expects_continue() && !may_be_buffered)
            .then(|| ExpectProbe::new(size.lower(), server.memory_limit, context));
        Self {
            reader: BodyReader::new(source, connection, context),
            pending: None,
            held: 0,
            has_started: false,
            oldest: (!may_be_buffered).then(Weak::new),
            probe: probe.flatten(),
            has_failed: false,
        }
    }

    #[inline]
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, ReadError>>> {
        let chunk = match self.pending.take() {
            Some(chunk) => chunk,
            None => match ready!(self.reader.poll_frame(cx, ReadTimeout::Always)) {
                Some(Ok(frame)) if frame.is_data() => frame.into_data().unwrap_or_default(),
                other => return Poll::Ready(other),
            },
        };
        let is_streamed = self.oldest.as_ref().is_some_and(|o| o.strong_count() == 0);
        if is_streamed {
            self.held = 0;
            self.reader.receiver.reservation = None;
        }
        let held = self.held + chunk.len() + if self.has_started { CHUNK_OVERHEAD } else { 0 };
        if !is_streamed {
            let message = (held, self.expected_size(held));
            let Poll::Ready(room) = self.reader.poll_reserve(cx, message, 1, !self.has_started)
            else {
                self.pending = Some(chunk);
                return Poll::Pending;
            };
            room?;
        }
        let is_whole = !self.has_started && self.reader.source.is_end_stream();
        (self.held, self.has_started) = (held, true);
        let mut chunk = match chunk.len() < COPY_BELOW && !is_whole {
            true => Bytes::copy_from_slice(&chunk),
            false => chunk,
        };
        if is_streamed {
            let oldest = self.oldest.insert(Weak::new());
            (chunk, *oldest) = watched(chunk);
        }
        Poll::Ready(Some(Ok(Frame::data(chunk))))
    }

    /// How much the handler will come to hold, if it holds `held` now.
    #[inline]
    fn expected_size(&self, held: usize) -> usize {
        let to_come = self.reader.source.size_hint().exact();
        let whole =
            to_come.map(|bytes| held.saturating_add(bytes.try_into().unwrap_or(usize::MAX)));
        let max_body = self.reader.connection().server().settings.max_body;
        match whole {
            Some(whole) if self.oldest.is_none() || held > max_body => whole,
            // It may be small, or streamed with a few chunks in hand.
            _ if held <= crate::memory::SMALL_MESSAGE => held,
            _ => max_body.max(held),
        }
    }
}

impl Body for HttpBody {
    type Data = Bytes;
    type Error = BoxError;

    #[inline]
    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if self.has_failed {
            return Poll::Ready(Some(Err("the request's body has failed".into())));
        }
        let mut result = self.probe.as_mut().and_then(ExpectProbe::next);
        if result.is_none() {
            self.probe = None;
            result = ready!(self.poll_next(cx)).map(|frame| {
                frame.map_err(|error| match error {
                    ReadError::Broken(error) => error,
                    ReadError::Stalled => "the client sent too little for BOSUN_IO_TIMEOUT".into(),
                    ReadError::OutOfMemory => OutOfMemory.into(),
                })
            });
        }
        self.has_failed = matches!(result, Some(Err(_)));
        Poll::Ready(result)
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        self.probe.as_ref().inspect(|probe| probe.cancel());
        self.pending.is_none() && !self.has_failed && self.reader.source.is_end_stream()
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        self.probe.as_ref().inspect(|probe| probe.cancel());
        let pending = self.pending.as_ref().map_or(0, Bytes::len);
        self.reader.source.size_hint() + SizeHint::with_exact(pending as u64)
    }
}
