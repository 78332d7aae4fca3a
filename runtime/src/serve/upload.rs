//! A request's body: how long it may pause, and what becomes of it if nobody reads it.

use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use axum::BoxError;
use bytes::Bytes;
use http::header::EXPECT;
use http::{Request, Version};
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::runtime::Handle;
use tonic::Status;

use super::alarm::Alarm;
use super::connection::{Busy, Connection};
use crate::context::RequestContext;
use crate::os::clock::Moment;

/// An unread HTTP/1 body up to this size is read and thrown away, to keep the connection.
const DISCARD: u64 = 256 * 1024;

pub(super) struct Upload {
    /// `None` once it has ended or failed.
    body: Option<Incoming>,
    /// The HTTP request that it belongs to. A gRPC stream has none, and may pause for any time
    /// unless it is on HTTP/1, where no ping would find a dead peer.
    timed: Option<Arc<RequestContext>>,
    waiting_since: Moment,
    alarm: Alarm,
    if_unread: IfUnread,
    busy: Busy,
}

enum IfUnread {
    /// HTTP/2 resets the one stream.
    Nothing,
    Discard,
    Close,
}

impl Upload {
    pub(super) fn of(
        request: Request<Incoming>,
        connection: &Arc<Connection>,
        timed: Option<&Arc<RequestContext>>,
    ) -> Request<Self> {
        let if_unread = match request.version() {
            Version::HTTP_2 => IfUnread::Nothing,
            // The client waits for leave to send, which it will not get.
            _ if request.headers().contains_key(EXPECT) => IfUnread::Close,
            _ => IfUnread::Discard,
        };
        request.map(|body| Self {
            body: Some(body),
            timed: timed.cloned(),
            waiting_since: Moment::NEVER,
            alarm: Alarm::default(),
            if_unread,
            busy: Busy::new(connection),
        })
    }

    /// Waits for the client, during which the request's own timeout does not run.
    fn poll_stalled(&mut self, cx: &mut Context<'_>) -> Poll<BoxError> {
        let is_http2 = matches!(self.if_unread, IfUnread::Nothing);
        if self.timed.is_none() && is_http2 {
            return Poll::Pending;
        }
        self.waiting_since = self.waiting_since.min(Moment::now());
        let due = self.waiting_since + self.busy.0.server.settings.io_timeout;
        if let Some(request) = &self.timed {
            request.restart_timeout(due);
        }
        ready!(self.alarm.poll(cx, due));
        if let Some(request) = &self.timed {
            request.upload_stalled.store(true, Relaxed);
        }
        if !is_http2 {
            self.if_unread = IfUnread::Close;
        }
        Poll::Ready("the client sent nothing for BOSUN_IO_TIMEOUT".into())
    }

    fn stop_waiting(&mut self) {
        if mem::replace(&mut self.waiting_since, Moment::NEVER) != Moment::NEVER
            && let Some(request) = &self.timed
        {
            request.restart_timeout(Moment::now());
        }
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Some(body) = &mut self.body else {
            return Poll::Ready(None);
        };
        let Poll::Ready(frame) = Pin::new(body).poll_frame(cx) else {
            return self.poll_stalled(cx).map(|error| Some(Err(error)));
        };
        self.stop_waiting();
        Poll::Ready(match frame {
            Some(Ok(frame)) => Some(Ok(frame)),
            Some(Err(error)) if self.timed.is_some() => Some(Err(error.into())),
            // tonic takes CANCELLED for a clean end, and the handler would commit half an upload.
            Some(Err(_)) => Some(Err(
                Status::aborted("the client abandoned the stream").into()
            )),
            None => {
                self.body = None;
                None
            }
        })
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let body = self.body.as_ref();
        body.map_or(SizeHint::with_exact(0), Body::size_hint)
    }
}

/// Left to itself, hyper closes an HTTP/1 connection over an unread body without saying so in the
/// response, and the client's next request on it is lost.
impl Drop for Upload {
    fn drop(&mut self) {
        self.stop_waiting();
        let Some(mut body) = self.body.take().filter(|body| !body.is_end_stream()) else {
            return;
        };
        let connection = &self.busy.0;
        let is_small = body.size_hint().upper().is_some_and(|left| left <= DISCARD);
        match (&self.if_unread, Handle::try_current()) {
            (IfUnread::Nothing, _) => {}
            (IfUnread::Discard, Ok(runtime)) if is_small => {
                let busy = Busy::new(connection);
                runtime.spawn(async move {
                    let timeout = busy.0.server.settings.io_timeout;
                    let discard = async { while let Some(Ok(_)) = body.frame().await {} };
                    let _ = tokio::time::timeout(timeout, discard).await;
                    drop((body, busy));
                });
            }
            _ => connection.body_unread.store(true, Relaxed),
        }
    }
}
