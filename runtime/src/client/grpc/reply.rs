//! A gRPC response's body. The call lasts until its trailers, and so do its deadline and span.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use bytes::Bytes;
use http::Response;
use http_body::Frame;
use hyper::body::Incoming;
use opentelemetry::KeyValue;
use tokio::time::Sleep;
use tonic::body::Body;
use tonic::{Code, Status};

use crate::client::call::Call;
use crate::client::failure::CallFailure;
use crate::context::grpc_headers;
use crate::context::trace::conventions::code_name;

pub(super) struct Reply {
    body: Incoming,
    deadline: Option<Pin<Box<Sleep>>>,
    /// Gone once it has its outcome.
    call: Option<Call>,
}

impl Reply {
    pub(super) fn wrap(
        response: Response<Incoming>,
        mut call: Call,
        deadline: Option<Instant>,
    ) -> Response<Body> {
        if let Some(code) = super::early_code(&response) {
            record(&mut call, code);
            return response.map(Body::new);
        }
        let deadline = deadline.map(|deadline| Box::pin(tokio::time::sleep_until(deadline.into())));
        response.map(|body| {
            Body::new(Self {
                body,
                deadline,
                call: Some(call),
            })
        })
    }

    fn end(&mut self, code: Code) {
        self.deadline = None;
        if let Some(mut call) = self.call.take() {
            record(&mut call, code);
        }
    }

    fn fail(&mut self, failure: CallFailure) -> Status {
        self.deadline = None;
        if let Some(mut call) = self.call.take() {
            record_failure(&mut call, &failure);
        }
        let mut status = Status::new(failure.code(), failure.message());
        status.set_source(Arc::new(failure));
        status
    }
}

impl http_body::Body for Reply {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        Poll::Ready(match Pin::new(&mut self.body).poll_frame(cx) {
            Poll::Ready(Some(Ok(frame))) => {
                if let Some(trailers) = frame.trailers_ref() {
                    self.end(grpc_headers::code(trailers).unwrap_or(Code::Unknown));
                }
                Some(Ok(frame))
            }
            Poll::Ready(Some(Err(error))) => {
                Some(Err(self.fail(CallFailure::Broken(error.into()))))
            }
            Poll::Ready(None) => {
                self.end(Code::Unknown);
                None
            }
            Poll::Pending => {
                if self
                    .deadline
                    .as_mut()
                    .is_none_or(|deadline| deadline.as_mut().poll(cx).is_pending())
                {
                    return Poll::Pending;
                }
                Some(Err(self.fail(CallFailure::Timeout)))
            }
        })
    }
}

pub(super) fn record(call: &mut Call, code: Code) {
    call.outcome(
        Some(label(code)),
        (code != Code::Ok).then(|| code_name(code)),
    );
}

pub(super) fn record_failure(call: &mut Call, failure: &CallFailure) {
    call.outcome(Some(label(failure.code())), Some(failure.kind()));
}

fn label(code: Code) -> KeyValue {
    KeyValue::new("rpc.response.status_code", code_name(code))
}
