//! An HTTP request's body. For the memory budget it is one message, unless the handler drops chunks
//! as it reads.

use std::pin::Pin;
use std::sync::Weak;
use std::task::{Context, Poll, ready};

use axum::BoxError;
use bosun_engine::memory::{OutOfMemory, Progress, UNCHARGED};
use bosun_engine::net::Silence;
use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use super::gather::{Gatherer, SMALL_CHUNK, watched};
use super::reader::{BodyReader, ReadError, ReadTimeout};

type Next = Poll<Option<Result<Frame<Bytes>, ReadError>>>;

/// A request's body that waits for memory before it hands each chunk to the handler.
pub struct HttpBody {
    reader: BodyReader,
    /// Made at the first small chunk that is not the last.
    gatherer: Option<Box<Gatherer<ReadError>>>,
    /// A chunk that has arrived and is waiting for memory.
    pending: Option<Bytes>,
    /// The bytes that the handler is assumed to be holding.
    held: usize,
    /// `None` for a body whose announced length is within `BOSUN_MAX_BODY`, which any route may
    /// buffer. Otherwise a reference that is alive while the handler keeps the oldest chunk in
    /// `held`.
    oldest: Option<Weak<()>>,
    /// A failure is repeated, so that it cannot be taken for the body's end.
    failure: Option<BoxError>,
}

impl HttpBody {
    /// Wraps a reader that has not been read from.
    pub fn new(reader: BodyReader) -> Self {
        let max_body = reader.connection().settings().max_body as u64;
        let length = reader.source.size_hint().upper();
        let may_be_buffered = length.is_some_and(|length| length <= max_body);
        Self {
            reader,
            gatherer: None,
            pending: None,
            held: 0,
            oldest: (!may_be_buffered).then(Weak::new),
            failure: None,
        }
    }

    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Next {
        if self.gatherer.is_none() {
            let next = ready!(self.reader.poll_frame(cx, ReadTimeout::Always));
            let data = next
                .as_ref()
                .and_then(|frame| frame.as_ref().ok()?.data_ref());
            match data
                .filter(|data| data.len() < SMALL_CHUNK && !self.reader.source.is_end_stream())
            {
                Some(data) => self.gatherer = Some(Box::new(Gatherer::new(data))),
                None => return Poll::Ready(next),
            }
        }
        let gatherer = self.gatherer.as_mut().expect("it has just been made");
        gatherer.poll_frame(cx, |cx| self.reader.poll_frame(cx, ReadTimeout::Always))
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> Next {
        let mut chunk = match self.pending.take() {
            Some(chunk) => chunk,
            None => match ready!(self.poll_chunk(cx)) {
                Some(Ok(frame)) if frame.is_data() => frame.into_data().unwrap_or_default(),
                end => {
                    self.reader.intake.finish();
                    return Poll::Ready(end);
                }
            },
        };
        let intake = &mut self.reader.intake;
        if let Some(oldest) = self
            .oldest
            .as_mut()
            .filter(|oldest| oldest.strong_count() == 0)
        {
            // The handler has dropped its earlier chunks, so it is streaming. It keeps a
            // reservation for as many bytes as it last held at once.
            intake.handled(intake.held().min(std::mem::take(&mut self.held)));
            (chunk, *oldest) = watched(chunk);
        } else if self.held + chunk.len() > intake.held() {
            let message = self.progress(self.held + chunk.len());
            let Poll::Ready(turn) = self.reader.poll_admit(cx, message, true) else {
                self.pending = Some(chunk);
                return Poll::Pending;
            };
            turn?;
        }
        self.held += chunk.len();
        Poll::Ready(Some(Ok(Frame::data(chunk))))
    }

    fn progress(&self, seen: usize) -> Progress {
        let connection = self.reader.connection();
        let max_body = connection.settings().max_body;
        let to_come = self
            .size_hint()
            .exact()
            .and_then(|bytes| bytes.try_into().ok());
        match to_come.and_then(|bytes| seen.checked_add(bytes)) {
            // A `Content-Length` alone reserves nothing.
            _ if seen <= UNCHARGED => Progress { seen, length: seen },
            Some(length) if self.oldest.is_none() => Progress { seen, length },
            // The handler has read past `BOSUN_MAX_BODY`, so the route has raised its limit.
            // Reserve the whole length if the budget could hold it.
            Some(length)
                if seen > max_body && connection.net.account.budget().could_hold(length) =>
            {
                Progress { seen, length }
            }
            _ => Progress::open_ended(seen, max_body),
        }
    }
}

impl Body for HttpBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if self.failure.is_none() {
            let error = match ready!(self.poll_next(cx)).transpose() {
                Ok(frame) => return Poll::Ready(frame.map(Ok)),
                Err(error) => error,
            };
            self.failure = Some(match error {
                ReadError::Broken(error) => error,
                ReadError::Stalled(Silence::TimedOut) => {
                    "the client sent nothing for BOSUN_IO_TIMEOUT".into()
                }
                ReadError::Stalled(Silence::Cancelled) => {
                    "the client has stalled, and others need its memory".into()
                }
                ReadError::OutOfMemory => OutOfMemory.into(),
            });
        }
        ready!(self.reader.poll_failure_due(cx));
        Poll::Ready(
            self.failure
                .replace("the request's body has failed".into())
                .map(Err),
        )
    }

    fn is_end_stream(&self) -> bool {
        let has_nothing =
            self.pending.is_none() && self.gatherer.as_ref().is_none_or(|g| g.is_empty());
        has_nothing && self.failure.is_none() && self.reader.source.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let pending = self.pending.as_ref().map_or(0, Bytes::len);
        let gathered = self.gatherer.as_ref().map_or(0, |gatherer| gatherer.len());
        self.reader.source.size_hint() + SizeHint::with_exact((pending + gathered) as u64)
    }
}
