//! A call's body that holds each message back until it has passed.

use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bosun_context::error::{Error, Refused};
use bosun_decoding::PREFIX;
use bytes::{Buf, Bytes, BytesMut};
use http_body::{Body, Frame};
use tonic::Status;

use super::rules::Rules;

pub struct ValidatedBody {
    inner: tonic::body::Body,
    rules: Arc<Rules>,
    /// Received, and not yet looked at.
    pending: Bytes,
    /// The start of a prefix or of a message.
    partial: BytesMut,
    /// The size of the message whose prefix has been handed over.
    expected: Option<usize>,
    /// A failure is repeated, so that it cannot be taken for the stream's end.
    failure: Option<Status>,
}

impl ValidatedBody {
    pub fn new(inner: tonic::body::Body, rules: Arc<Rules>) -> Self {
        Self {
            inner,
            rules,
            pending: Bytes::new(),
            partial: BytesMut::new(),
            expected: None,
            failure: None,
        }
    }

    /// The next `length` bytes, once they have all come.
    fn take(&mut self, length: usize) -> Option<Bytes> {
        if self.partial.is_empty() && self.pending.len() >= length {
            return Some(self.pending.split_to(length));
        }
        let part = self.pending.len().min(length - self.partial.len());
        self.partial.extend_from_slice(&self.pending.split_to(part));
        (self.partial.len() == length).then(|| mem::take(&mut self.partial).freeze())
    }

    /// A prefix goes ahead of its message, so that tonic refuses an oversized one before it is held.
    fn next_part(&mut self) -> Result<Option<Bytes>, Error> {
        let Some(part) = self.take(self.expected.unwrap_or(PREFIX)) else {
            return Ok(None);
        };
        if self.expected.take().is_some() {
            self.rules.check(part.clone())?;
        } else if part[0] != 0 {
            let advice = "a message that has rules must be uncompressed, or in gzip or deflate";
            return Err(Error::new(tonic::Code::Unimplemented, advice));
        } else {
            match (&part[1..]).get_u32() as usize {
                0 => self.rules.check(Bytes::new())?,
                size => self.expected = Some(size),
            }
        }
        Ok(Some(part))
    }
}

impl Body for ValidatedBody {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        loop {
            if let Some(status) = &self.failure {
                return Poll::Ready(Some(Err(status.clone())));
            }
            let error = match self.next_part() {
                Ok(Some(part)) => return Poll::Ready(Some(Ok(Frame::data(part)))),
                Err(error) => error,
                Ok(None) => match ready!(Pin::new(&mut self.inner).poll_frame(cx)) {
                    Some(Ok(frame)) if frame.is_data() => {
                        self.pending = frame.into_data().unwrap_or_default();
                        continue;
                    }
                    Some(Ok(_)) | None if self.expected.is_some() || !self.partial.is_empty() => {
                        Error::new(tonic::Code::Internal, "the stream ended inside a message")
                    }
                    other => return Poll::Ready(other),
                },
            };
            self.failure
                .insert(error.into())
                .set_source(Arc::new(Refused));
        }
    }
}
