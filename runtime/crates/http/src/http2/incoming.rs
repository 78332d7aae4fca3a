//! A connection's new streams, and the request bodies that are still arriving.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};

use bosun_engine::memory::{Kind, UNCHARGED};
use bosun_engine::net::Executor;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use h2::RecvStream;
use h2::server::SendResponse;
use http::{HeaderMap, Request};

use super::headers;
use super::stream::StreamTask;
use super::unsent::Chunk;
use crate::dispatch::Dispatch;
use crate::inbox::{Inbox, Pump, Uploads};
use crate::request_body::RawBody;
use crate::server::ServedConnection;

/// The bytes that are charged for a stream's state and task. A gRPC stream also has the used part
/// of tonic's buffers.
const STREAM: usize = 4 * 1024;
const GRPC_STREAM: usize = 12 * 1024;

type Accepted = (Request<RecvStream>, SendResponse<Chunk>);

pub(super) struct Incoming {
    /// The streams that this turn has accepted and not yet started.
    pub(super) accepted: Vec<Accepted>,
    pub(super) uploads: Arc<Uploads>,
    pumps: FuturesUnordered<Pump>,
    dispatch: Dispatch,
    http: Arc<ServedConnection>,
}

impl Incoming {
    pub(super) fn new(http: &Arc<ServedConnection>) -> Self {
        Self {
            accepted: Vec::new(),
            uploads: Arc::default(),
            pumps: FuturesUnordered::new(),
            dispatch: Dispatch::new(http),
            http: Arc::clone(http),
        }
    }

    /// Starts each accepted stream that its client has not reset. With `must_wait`, the handlers do
    /// not run until the connection has been read again.
    pub(super) fn start_accepted(&mut self, cx: &mut Context<'_>, must_wait: bool) {
        let mut accepted = std::mem::take(&mut self.accepted);
        for (request, mut respond) in accepted.drain(..) {
            let noop = &mut Context::from_waker(Waker::noop());
            if respond.poll_reset(noop).is_pending() {
                self.start(cx, (request, respond), must_wait);
            }
        }
        // The vector is reused, unless a burst of streams has made it large.
        if accepted.capacity() <= 32 {
            self.accepted = accepted;
        }
    }

    /// Moves the request data that has arrived to the handlers' inboxes.
    pub(super) fn deliver(&mut self, cx: &mut Context<'_>) {
        if !self.pumps.is_empty() {
            while let Poll::Ready(Some(())) = self.pumps.poll_next_unpin(cx) {}
        }
    }

    fn start(&mut self, cx: &mut Context<'_>, (request, respond): Accepted, must_wait: bool) {
        let (mut head, body) = request.into_parts();
        let header_bytes = headers::prepare_request(&mut head.headers);
        let body = self.body(body, &head.headers);
        let future = (self.dispatch).call(Request::from_parts(head, body), must_wait);
        let state_bytes = if future.is_grpc() {
            GRPC_STREAM
        } else {
            STREAM
        };
        // On a work-stealing runtime every stream gets a task, so that other threads can take it.
        let is_inline = !matches!(self.http.worker.executor, Executor::Runtime);
        let mut stream = StreamTask::new(future, respond, is_inline);
        if !is_inline || Pin::new(&mut stream).poll(cx).is_pending() {
            self.spawn(stream, header_bytes + state_bytes);
        }
    }

    /// Gives a stream a task of its own, and charges `overhead` for it. A stream that has been
    /// refused has dropped its request, and is charged less.
    fn spawn(&self, mut stream: StreamTask, overhead: usize) {
        let net = Arc::clone(&self.http.net);
        let overhead = if stream.is_refused() {
            STREAM
        } else {
            overhead
        };
        let mut charge = net.account.charge(Kind::Overhead, overhead);
        let task = async move {
            poll_fn(|cx| {
                let progress = Pin::new(&mut stream).poll(cx);
                if stream.is_refused() {
                    charge.set(STREAM);
                }
                progress
            })
            .await;
            drop((stream, charge));
            if net.handle.is_idle() {
                net.handle.wake();
            }
        };
        match self.http.worker.executor {
            Executor::Thread => tokio::task::spawn_local(task),
            Executor::Reactor(_) | Executor::Runtime => tokio::spawn(task),
        };
    }

    /// A small body that has arrived whole needs no inbox.
    fn body(&mut self, mut body: RecvStream, headers: &HeaderMap) -> RawBody {
        let noop = &mut Context::from_waker(Waker::noop());
        // A small body comes as one frame, or as one and an empty one that ends the stream.
        let mut first = [None, None];
        for frame in &mut first {
            if body.is_end_stream() {
                break;
            }
            if let Poll::Ready(Some(Ok(data))) = body.poll_data(noop) {
                *frame = Some(data).filter(|data| !data.is_empty());
            }
        }
        let is_small = first[1].is_none() && first[0].as_ref().map_or(0, |d| d.len()) <= UNCHARGED;
        if is_small && body.is_end_stream() {
            let data = first[0].take().unwrap_or_default();
            let _ = body.flow_control().release_capacity(data.len());
            self.uploads.consumed.fetch_add(data.len(), Relaxed);
            return RawBody::Whole(data);
        }
        let (first, length) = (
            first.into_iter().flatten(),
            headers::content_length(headers),
        );
        let (inbox, mut pump) = Inbox::new(body, first, length, &self.http, &self.uploads);
        if Pin::new(&mut pump).poll(noop).is_pending() {
            self.pumps.push(pump);
        }
        RawBody::Http2(inbox)
    }
}
