//! An outbound gRPC request, kept so that it can be sent again where that is possible.

use std::error::Error as _;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use http::{Request, Uri, request};
use http_body::Frame;
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use hyper::client::conn::TrySendError;
use tonic::body::Body;

use crate::client::call;

/// A stream of messages is kept for repeating only up to this size. A single message is in memory
/// already, whatever its size.
const MAX_KEPT: usize = 256 * 1024;

pub(super) struct Outgoing {
    head: request::Parts,
    payload: Payload,
    /// Whether the connection took the whole payload of the last try.
    body_left: Arc<AtomicBool>,
    deadline: Option<Instant>,
}

enum Payload {
    Whole(Bytes),
    /// Empty while a connection has it.
    Streaming(Body),
}

impl Outgoing {
    pub(super) fn new(request: Request<Body>, origin: &Uri, deadline: Option<Instant>) -> Self {
        let (mut head, body) = request.into_parts();
        let mut uri = origin.clone().into_parts();
        uri.path_and_query = head.uri.path_and_query().cloned().or(uri.path_and_query);
        head.uri = Uri::from_parts(uri).expect("the origin has a scheme, an authority and a path");
        Self {
            head,
            payload: Payload::read(body),
            body_left: Arc::default(),
            deadline,
        }
    }

    /// Whether the caller has supplied all of it, as in a unary or server-streaming call.
    pub(super) fn is_whole(&self) -> bool {
        matches!(self.payload, Payload::Whole(_))
    }

    /// The request for the next try, with the time that is left by now.
    pub(super) fn next(&mut self) -> Request<Body> {
        let body = match &mut self.payload {
            Payload::Whole(bytes) => {
                self.body_left = Arc::default();
                let left = self.body_left.clone();
                Body::new(Full::new(bytes.clone()).map_frame(move |frame| {
                    left.store(true, Ordering::Release);
                    frame
                }))
            }
            Payload::Streaming(body) => std::mem::take(body),
        };
        let mut request = Request::from_parts(self.head.clone(), body);
        if let Some(deadline) = self.deadline {
            call::send_deadline(request.headers_mut(), deadline);
        }
        request
    }

    /// Whether the last try failed before any server could act on it. If so, it can be sent again.
    pub(super) fn take_back(&mut self, error: &mut TrySendError<Request<Body>>) -> bool {
        match (&mut self.payload, error.take_message()) {
            (Payload::Whole(_), Some(_)) => true,
            (Payload::Streaming(body), Some(request)) => {
                *body = request.into_body();
                true
            }
            // hyper may send the headers and then give up, which a call with no message acts on.
            (Payload::Whole(bytes), None) if !bytes.is_empty() => {
                !self.body_left.load(Ordering::Acquire) || was_turned_away(error.error())
            }
            (_, None) => false,
        }
    }
}

/// A peer's GOAWAY fails only the streams that it has promised not to process.
fn was_turned_away(error: &hyper::Error) -> bool {
    let error = error
        .source()
        .and_then(|source| source.downcast_ref::<h2::Error>());
    error.is_some_and(|error| {
        error.is_remote()
            && (error.is_go_away() || error.reason() == Some(h2::Reason::REFUSED_STREAM))
    })
}

impl Payload {
    /// Takes what `body` has ready, without waiting. A single message is always ready.
    fn read(mut body: Body) -> Self {
        let mut chunks: Vec<Bytes> = Vec::new();
        let mut size = 0;
        let other = loop {
            match body.frame().now_or_never() {
                Some(None) if chunks.len() == 1 => return Self::Whole(chunks.remove(0)),
                Some(None) => return Self::Whole(chunks.concat().into()),
                Some(Some(Ok(frame))) if size <= MAX_KEPT && frame.is_data() => {
                    let chunk = frame.into_data().unwrap_or_default();
                    size += chunk.len().max(1);
                    chunks.push(chunk);
                }
                other => break other.flatten(),
            }
        };
        let taken = chunks
            .into_iter()
            .map(|chunk| Ok(Frame::data(chunk)))
            .chain(other);
        Self::Streaming(Body::new(StreamBody::new(
            stream::iter(taken).chain(BodyStream::new(body)),
        )))
    }
}
