//! A call's body that holds each message back until the message has passed its rules.

use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bosun_context::error::{Error, Refused};
use bosun_decoding::{Deframer, PREFIX};
use bosun_grpc::MessageRules;
use bytes::{Bytes, BytesMut};
use http_body::{Body, Frame};
use tonic::Status;

use super::rules::Rules;

struct ValidatedBody {
    inner: tonic::body::Body,
    rules: Arc<Rules>,
    /// Received, and not yet looked at.
    pending: Bytes,
    /// The start of a prefix or of a message.
    partial: BytesMut,
    deframer: Deframer,
    /// A failure is repeated, so that it cannot be taken for the stream's end.
    failure: Option<Status>,
}

impl MessageRules for Rules {
    fn enforce(self: Arc<Self>, inner: tonic::body::Body) -> tonic::body::Body {
        tonic::body::Body::new(ValidatedBody {
            inner,
            rules: self,
            pending: Bytes::new(),
            partial: BytesMut::new(),
            deframer: Deframer::default(),
            failure: None,
        })
    }
}

impl ValidatedBody {
    /// The next prefix or message, once all of it has arrived. A prefix goes ahead of its message, so
    /// that tonic can refuse an oversized message before it is buffered here.
    fn next_part(&mut self) -> Result<Option<Bytes>, Error> {
        if self.pending.is_empty() {
            return Ok(None);
        }
        let mut part = self.pending.split_to(self.deframer.advance(&self.pending));
        let is_prefix = self.deframer.seen() == PREFIX;
        if !is_prefix && !self.deframer.is_complete() {
            self.partial.extend_from_slice(&part);
            return Ok(None);
        }
        if !self.partial.is_empty() {
            self.partial.extend_from_slice(&part);
            part = mem::take(&mut self.partial).freeze();
        }
        if self.deframer.is_compressed() {
            let advice = "a message that has rules must be uncompressed, or in gzip or deflate";
            return Err(Error::new(tonic::Code::Unimplemented, advice));
        }
        if self.deframer.is_complete() {
            let message = (!is_prefix).then(|| part.clone());
            self.rules.check(message.unwrap_or_default())?;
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
                    Some(Ok(_)) | None if self.deframer.is_mid_message() => {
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
