//! A request's body as its protocol delivers it.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};

use axum::BoxError;
use bosun_engine::memory::SMALL_MESSAGE;
use bosun_engine::net::ConnectionState;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::Request;
use http::header::EXPECT;
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use tokio::runtime::Handle;

use crate::connection::{Busy, HttpConnection};
use crate::inbox::Inbox;

/// An unread HTTP/1 body up to this size is read and thrown away, to keep the connection.
const DISCARD: u64 = 256 * 1024;

pub(crate) enum RawBody {
    /// A small body that arrived with its headers. Empty once it has been read.
    Whole(Bytes),
    Http1(Http1Body),
    Http2(Inbox),
}

pub(crate) struct Http1Body {
    body: Option<Incoming>,
    /// The client sends nothing until it gets `100 Continue`, which hyper sends at the first read.
    expects_continue: bool,
    /// The client has stalled, so there is no point in waiting for the rest.
    is_abandoned: bool,
    connection: Arc<HttpConnection>,
}

impl RawBody {
    pub(crate) const EMPTY: Self = Self::Whole(Bytes::new());

    pub(crate) fn http1(
        request: Request<Incoming>,
        connection: &Arc<HttpConnection>,
    ) -> Request<Self> {
        if request.body().is_end_stream() {
            return request.map(|_| Self::EMPTY);
        }
        let expects_continue = request.headers().contains_key(EXPECT);
        request.map(|body| {
            Self::Http1(Http1Body {
                body: Some(body),
                expects_continue,
                is_abandoned: false,
                connection: Arc::clone(connection),
            })
        })
    }

    /// Whether part of the body is known not to have arrived yet.
    pub(crate) fn may_wait_for_peer(&self) -> bool {
        matches!(self, Self::Http2(inbox) if !inbox.is_complete())
    }

    /// Whether the body may be large enough to have to wait for memory.
    pub(crate) fn may_be_large(&self) -> bool {
        match self.size_hint().upper() {
            Some(length) => length > SMALL_MESSAGE as u64,
            None => !matches!(self, Self::Http2(inbox) if inbox.is_complete()),
        }
    }

    /// The bytes that have arrived and not been read. `None` for HTTP/1, where they wait in the
    /// socket.
    pub(super) fn buffered(&self, waker: &Waker) -> Option<usize> {
        match self {
            Self::Whole(bytes) => Some(bytes.len()),
            Self::Http1(_) => None,
            Self::Http2(inbox) => Some(inbox.buffered(waker)),
        }
    }

    /// Refuses the rest of the body for lack of memory. Returns the wait before the client is told,
    /// if there is one.
    pub(crate) fn refuse(&mut self, net: &ConnectionState) -> Option<BoxFuture<'static, ()>> {
        match self {
            Self::Whole(_) => None,
            Self::Http2(_) => Some(Box::pin(net.book_stream_refusal()?)),
            // If the whole body is read and discarded, the client can keep its connection.
            Self::Http1(http1) => {
                let (mut turn, body) = (net.book_refusal()?, http1.body.take()?);
                let connection = Arc::clone(&http1.connection);
                Some(Box::pin(async move {
                    (&mut turn).await;
                    let most = connection.settings().max_body;
                    discard(body, most, &connection).await;
                }))
            }
        }
    }

    /// Gives up on the rest of the body.
    pub(super) fn abandon(&mut self) {
        if let Self::Http1(http1) = self {
            http1.is_abandoned = true;
        }
        *self = Self::EMPTY;
    }
}

impl Body for RawBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        match self.get_mut() {
            Self::Whole(bytes) if bytes.is_empty() => Poll::Ready(None),
            Self::Whole(bytes) => Poll::Ready(Some(Ok(Frame::data(std::mem::take(bytes))))),
            Self::Http1(Http1Body { body: None, .. }) => Poll::Ready(None),
            Self::Http1(Http1Body { body: slot, .. }) => {
                let body = slot.as_mut().expect("matched above");
                let polled = Pin::new(body).poll_frame(cx).map_err(Into::into);
                if let Poll::Ready(None) = polled {
                    *slot = None;
                }
                polled
            }
            Self::Http2(inbox) => inbox.poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Whole(bytes) => bytes.is_empty(),
            Self::Http1(http1) => http1.body.as_ref().is_none_or(Body::is_end_stream),
            Self::Http2(inbox) => inbox.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Self::Http1(http1) => {
                (http1.body.as_ref()).map_or(SizeHint::with_exact(0), Body::size_hint)
            }
            Self::Http2(inbox) => inbox
                .remaining
                .map(SizeHint::with_exact)
                .unwrap_or_default(),
        }
    }
}

/// Discards a small unread body, or marks the connection to close. By default hyper closes the
/// connection without saying so in the response, and the client's next request is lost.
impl Drop for Http1Body {
    fn drop(&mut self) {
        let Some(body) = self.body.take().filter(|body| !body.is_end_stream()) else {
            return;
        };
        let is_small = body.size_hint().upper().is_some_and(|left| left <= DISCARD);
        let will_come = !self.expects_continue && !self.is_abandoned;
        match Handle::try_current() {
            Ok(runtime) if is_small && will_come => {
                let busy = Busy::new(&self.connection);
                runtime.spawn(async move {
                    discard(body, DISCARD as usize, &busy.0).await;
                    drop(busy);
                });
            }
            _ => self.connection.must_close.store(true, Relaxed),
        }
    }
}

/// Reads and drops up to `most` bytes, for up to `BOSUN_IO_TIMEOUT`. If the body has not ended by
/// then, the connection must close.
async fn discard(body: Incoming, most: usize, connection: &HttpConnection) {
    let mut body = Limited::new(body, most);
    let read = async {
        while let Some(frame) = body.frame().await {
            frame.ok()?;
        }
        Some(())
    };
    let ended = tokio::time::timeout(connection.net.service.timeouts.io, read).await;
    (connection.must_close).fetch_or(!matches!(ended, Ok(Some(()))), Relaxed);
}
