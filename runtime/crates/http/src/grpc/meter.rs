//! Refuses a message that has too many fields, or whose decoded form the memory budget cannot hold.
//!
//! It refuses and never waits. The message's bytes are reserved already, so a wait here could hold
//! the room that the others are waiting for.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use bosun_context::RequestContext;
use bosun_context::error::{Error, Refused, Result};
use bosun_decoding::{Deframer, PREFIX, Scanner, ShapeId, Shapes};
use bosun_engine::memory::{Charge, OutOfMemory, Shortage, UNCHARGED};
use bosun_engine::net::ConnectionState;
use bosun_engine::stats::Shed;
use bytes::Bytes;
use http::StatusCode;
use http_body::{Body, Frame};
use tonic::{Code, Status};

/// Passes through the gRPC layers as an extension, since one of them may decode the body.
#[derive(Clone)]
pub(crate) struct Meter {
    pub(crate) net: Arc<ConnectionState>,
    pub(crate) context: Arc<RequestContext>,
    pub(crate) max_fields: usize,
}

impl Meter {
    pub(crate) fn check_fields(&self, fields: usize) -> Result<()> {
        match fields <= self.max_fields {
            true => Ok(()),
            false => Err(self.too_large(format!(
                "a message has more than {} fields; send it in parts, or raise BOSUN_MAX_FIELDS",
                self.max_fields
            ))),
        }
    }

    /// Counts `bytes` that are about to be decoded against the budget.
    pub(crate) fn charge(&self, bytes: usize) -> Result<Option<Charge>> {
        let account = &self.net.account;
        if bytes <= UNCHARGED {
            return Ok(None);
        }
        if !account.budget().could_hold(bytes) {
            return Err(self.too_large(format!(
                "a message would take about {} MiB once decoded; send it in parts, or raise the \
                 service's memory limit",
                bytes.div_ceil(1 << 20)
            )));
        }
        let charge = account.try_charge(bytes).ok_or_else(|| {
            account.budget().note(Shortage::Refused);
            let stats = &self.net.service.stats;
            stats.requests_refused(Shed::Memory).increment();
            Error::unavailable(OutOfMemory.to_string())
        });
        charge.map(Some)
    }

    /// Over HTTP, `RESOURCE_EXHAUSTED` would be 429, which invites the client to try again.
    fn too_large(&self, message: String) -> Error {
        match self.context.is_grpc() {
            true => Error::new(Code::ResourceExhausted, message),
            false => Error::rejected(StatusCode::PAYLOAD_TOO_LARGE, message),
        }
    }
}

/// What a method does with its messages.
#[derive(Clone, Copy)]
pub(super) struct Decoding {
    pub(super) shape: ShapeId,
    pub(super) is_validated: bool,
    pub(super) is_client_streaming: bool,
    pub(super) is_server_streaming: bool,
}

impl Decoding {
    pub(super) const UNDESCRIBED: Self = Self {
        shape: ShapeId::UNDESCRIBED,
        is_validated: false,
        is_client_streaming: false,
        is_server_streaming: false,
    };
}

/// Holds back the bytes that would complete a message, unless the [`Meter`] admits it.
pub(super) struct MeteredBody {
    inner: tonic::body::Body,
    meter: Meter,
    shapes: Arc<Shapes>,
    decoding: Decoding,
    deframer: Deframer,
    scanner: Scanner,
    charge: Option<Charge>,
    /// What the method still holds of the charge when it reads on.
    kept: usize,
    /// The method has had a whole message, so it may have acted on the call.
    has_started: bool,
    /// A failure is repeated, so that it cannot be taken for the stream's end.
    failure: Option<Box<Status>>,
}

impl MeteredBody {
    pub(super) fn new(
        inner: tonic::body::Body,
        meter: Meter,
        shapes: Arc<Shapes>,
        decoding: Decoding,
    ) -> Self {
        Self {
            inner,
            meter,
            shapes,
            decoding,
            deframer: Deframer::default(),
            scanner: Scanner::new(decoding.shape, 0),
            charge: None,
            kept: 0,
            has_started: false,
            failure: None,
        }
    }

    /// Messages are decoded one at a time, so of those that `bytes` complete, the dearest counts.
    fn admit(&mut self, mut bytes: &[u8]) -> Result<()> {
        let mut dearest = None;
        while !bytes.is_empty() {
            let part;
            (part, bytes) = bytes.split_at(self.deframer.advance(bytes));
            match self.deframer.size() {
                Some(size) if self.deframer.seen() == PREFIX => {
                    self.scanner = Scanner::new(self.decoding.shape, size - PREFIX);
                }
                Some(_) if !self.deframer.is_compressed() => self.scanner.feed(&self.shapes, part),
                _ => continue,
            }
            let weight = &self.scanner.weight;
            self.meter.check_fields(weight.fields)?;
            if self.deframer.is_complete() {
                // The validator's form is gone before the method's is made.
                let dynamic = if self.decoding.is_validated {
                    weight.dynamic() + weight.cel
                } else {
                    0
                };
                dearest = dearest.max(Some((weight.typed.max(dynamic), weight.typed)));
            }
        }
        if let Some((peak, typed)) = dearest {
            self.charge = None;
            self.charge = self.meter.charge(peak)?;
            self.kept = if self.decoding.is_client_streaming {
                0
            } else {
                typed
            };
            self.has_started = true;
        }
        Ok(())
    }

    #[cold]
    fn fail(&mut self, error: Error) -> Status {
        let mut status = match error.code() {
            // `UNAVAILABLE` would say that the call is safe to repeat.
            Code::Unavailable if self.has_started => {
                Status::resource_exhausted(OutOfMemory.to_string())
            }
            _ => error.into(),
        };
        status.set_source(Arc::new(Refused));
        Status::clone(self.failure.insert(Box::new(status)))
    }
}

impl Body for MeteredBody {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let this = self.get_mut();
        if let Some(status) = &this.failure {
            return Poll::Ready(Some(Err(Status::clone(status))));
        }
        if let Some(charge) = &mut this.charge {
            charge.set(this.kept);
        }
        let frame = ready!(Pin::new(&mut this.inner).poll_frame(cx));
        if let Some(Ok(frame)) = &frame
            && let Some(Err(error)) = frame.data_ref().map(|bytes| this.admit(bytes))
        {
            return Poll::Ready(Some(Err(this.fail(error))));
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.failure.is_none() && self.inner.is_end_stream()
    }
}

/// The method's message stays in memory after the body is gone.
impl Drop for MeteredBody {
    fn drop(&mut self) {
        let body = &self.meter.context.body;
        (body.outlasts_handler).store(self.decoding.is_server_streaming, Relaxed);
        if let Some(mut charge) = self.charge.take() {
            charge.set(self.kept);
            body.keep_decoded(charge);
        }
    }
}
