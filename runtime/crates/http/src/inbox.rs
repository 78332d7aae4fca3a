//! An HTTP/2 request's data, between the connection that receives it and the handler that reads it.
//!
//! The connection takes each frame from the h2 crate as it arrives. Inside the h2 crate, a small
//! frame would cost hundreds of bytes and keep a read buffer alive, with nothing charged to the
//! memory budget. The stream's window opens only as the handler reads, so flow control still slows
//! the client.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker, ready};

use axum::BoxError;
use bosun_engine::memory::{Charge, Kind};
use bosun_engine::net::QUIET;
use bosun_engine::os::clock::Moment;
use bosun_engine::os::timer::Timer;
use bytes::Bytes;
use h2::{FlowControl, RecvStream};
use http::HeaderMap;
use http_body::Frame;
use parking_lot::Mutex;

use super::connection::HttpConnection;

/// Smaller frames are copied together.
const CHUNK: usize = 8 * 1024;

/// The side that the handler reads from.
pub(super) struct Inbox {
    shared: Arc<Mutex<InboxState>>,
    /// What is left of the `content-length`, if there was one.
    pub(super) remaining: Option<u64>,
}

/// The side that the connection fills: a future that is ready when nothing more will arrive or be
/// read.
pub(super) struct Pump {
    stream: RecvStream,
    shared: Arc<Mutex<InboxState>>,
    timer: Timer,
}

/// Counts that all of a connection's inboxes keep for the connection's loop.
#[derive(Default)]
pub(super) struct Uploads {
    /// The frames and bytes that have arrived since the loop last reset these counts.
    pub(super) frames: AtomicUsize,
    pub(super) bytes: AtomicUsize,
    /// The bytes that handlers have read since the loop last reset this count.
    pub(super) consumed: AtomicUsize,
    /// The bytes that wait for handlers, and the number of inboxes that hold them.
    pub(super) buffered: AtomicUsize,
    pub(super) backlogged: AtomicUsize,
}

struct InboxState {
    chunks: VecDeque<Bytes>,
    /// Small frames that come after `chunks`.
    tail: Vec<u8>,
    end: InboxEnd,
    /// The charge for `chunks` and `tail`, whose bytes still count against the flow-control window.
    charge: Charge,
    /// The handler is reading a message that the memory budget has admitted.
    is_admitted: bool,
    flow: FlowControl,
    /// The reader's waker, and the pump's.
    wakers: [Option<Waker>; 2],
    connection: Arc<HttpConnection>,
    uploads: Arc<Uploads>,
}

enum InboxEnd {
    Open,
    Trailers(HeaderMap),
    Failed(BoxError),
    /// The handler has dropped the body. Data that arrives is thrown away until this time.
    Discarding(Moment),
    Closed,
}

impl Inbox {
    /// `first` is what has been taken from `stream` already.
    pub(super) fn new(
        mut stream: RecvStream,
        first: impl IntoIterator<Item = Bytes>,
        remaining: Option<u64>,
        connection: &Arc<HttpConnection>,
        uploads: &Arc<Uploads>,
    ) -> (Self, Pump) {
        let mut shared = InboxState {
            chunks: VecDeque::new(),
            tail: Vec::new(),
            end: InboxEnd::Open,
            charge: connection.net.account.charge(Kind::Payload, 0),
            is_admitted: false,
            flow: stream.flow_control().clone(),
            wakers: [None, None],
            connection: Arc::clone(connection),
            uploads: Arc::clone(uploads),
        };
        first.into_iter().for_each(|data| shared.push(data));
        let shared = Arc::new(Mutex::new(shared));
        let pump = Pump {
            stream,
            shared: Arc::clone(&shared),
            timer: Timer::default(),
        };
        (Self { shared, remaining }, pump)
    }

    pub(super) fn poll_frame(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let mut shared = self.shared.lock();
        shared.seal_tail();
        if let Some(data) = shared.chunks.pop_front() {
            shared.release(data.len());
            shared.uploads.consumed.fetch_add(data.len(), Relaxed);
            self.remaining = self.remaining.map(|n| n.saturating_sub(data.len() as u64));
            return Poll::Ready(Some(Ok(Frame::data(data))));
        }
        match std::mem::replace(&mut shared.end, InboxEnd::Closed) {
            InboxEnd::Open => {
                (shared.end, shared.wakers[0]) = (InboxEnd::Open, Some(cx.waker().clone()));
                Poll::Pending
            }
            InboxEnd::Trailers(trailers) => Poll::Ready(Some(Ok(Frame::trailers(trailers)))),
            InboxEnd::Failed(error) => Poll::Ready(Some(Err(error))),
            InboxEnd::Discarding(_) | InboxEnd::Closed => Poll::Ready(None),
        }
    }

    /// The bytes that have arrived and not been read. `waker` is woken when more arrive.
    pub(super) fn buffered(&self, waker: &Waker) -> usize {
        let mut shared = self.shared.lock();
        shared.wakers[0] = Some(waker.clone());
        shared.charge.bytes()
    }

    pub(super) fn set_admitted(&self, is_admitted: bool) {
        self.shared.lock().is_admitted = is_admitted;
    }

    /// Whether the whole body has arrived.
    pub(super) fn is_complete(&self) -> bool {
        !matches!(self.shared.lock().end, InboxEnd::Open)
    }

    pub(super) fn is_end_stream(&self) -> bool {
        let shared = self.shared.lock();
        matches!(shared.end, InboxEnd::Closed) && shared.charge.bytes() == 0
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        let mut shared = self.shared.lock();
        // Dropping the stream resets it. curl 7 loses a response that arrives with the reset.
        let is_upload = matches!(shared.end, InboxEnd::Open) && self.remaining.is_some();
        let has_room = || shared.connection.net.account.budget().usage().has_plenty();
        let end = match is_upload && has_room() {
            true => InboxEnd::Discarding(Moment::now() + QUIET),
            false => InboxEnd::Closed,
        };
        shared.close(end);
        if let Some(pump) = shared.wakers[1].take() {
            drop(shared);
            pump.wake();
        }
    }
}

impl InboxState {
    fn push(&mut self, data: Bytes) {
        let (uploads, before) = (&self.uploads, self.charge.bytes());
        if data.is_empty() || !matches!(self.end, InboxEnd::Open) {
            return;
        }
        // Thousands of clients may fill their windows at once, so buffered data can be refused. An
        // admitted message's memory is reserved already.
        if self.is_admitted {
            self.charge.set(before + data.len());
        } else if let Err(error) = self.charge.try_grow_to(before + data.len()) {
            return self.close(InboxEnd::Failed(error.into()));
        }
        uploads.frames.fetch_add(1, Relaxed);
        uploads.bytes.fetch_add(data.len(), Relaxed);
        uploads.buffered.fetch_add(data.len(), Relaxed);
        if before == 0 {
            uploads.backlogged.fetch_add(1, Relaxed);
        }
        if data.len() >= CHUNK {
            self.seal_tail();
            self.chunks.push_back(data);
        } else {
            self.tail.extend_from_slice(&data);
            if self.tail.len() >= CHUNK {
                self.seal_tail();
            }
        }
    }

    fn seal_tail(&mut self) {
        if !self.tail.is_empty() {
            let tail = std::mem::take(&mut self.tail);
            self.chunks.push_back(tail.into_boxed_slice().into());
        }
    }

    fn release(&mut self, bytes: usize) {
        self.uploads.buffered.fetch_sub(bytes, Relaxed);
        self.charge.set(self.charge.bytes() - bytes);
        if self.charge.bytes() == 0 {
            self.uploads.backlogged.fetch_sub(1, Relaxed);
        }
        // This fails only if the stream is gone, and its window with it.
        let _ = self.flow.release_capacity(bytes);
    }

    /// Drops what has not been read.
    fn close(&mut self, end: InboxEnd) {
        (self.chunks, self.tail, self.end) = (VecDeque::new(), Vec::new(), end);
        if self.charge.bytes() > 0 {
            self.release(self.charge.bytes());
        }
    }
}

impl Pump {
    fn fill(&mut self, shared: &mut InboxState, cx: &mut Context<'_>) -> Poll<()> {
        if let InboxEnd::Discarding(until) = shared.end {
            while let Poll::Ready(next) = self.stream.poll_data(cx) {
                let Some(Ok(data)) = next else {
                    return Poll::Ready(());
                };
                let _ = shared.flow.release_capacity(data.len());
            }
            return self.timer.poll(cx, until);
        }
        while let InboxEnd::Open = shared.end {
            match self.stream.poll_data(cx) {
                Poll::Ready(Some(Ok(data))) => shared.push(data),
                Poll::Ready(Some(Err(error))) => shared.end = InboxEnd::Failed(error.into()),
                Poll::Ready(None) => {
                    shared.end = match ready!(self.stream.poll_trailers(cx)) {
                        Ok(trailers) => trailers.map_or(InboxEnd::Closed, InboxEnd::Trailers),
                        Err(error) => InboxEnd::Failed(error.into()),
                    }
                }
                Poll::Pending => return Poll::Pending,
            }
        }
        Poll::Ready(())
    }
}

impl Future for Pump {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let shared = Arc::clone(&self.shared);
        let mut shared = shared.lock();
        let before = shared.charge.bytes();
        let progress = self.fill(&mut shared, cx);
        let added = shared.charge.bytes().saturating_sub(before);
        if added >= CHUNK {
            let last = &shared.connection.upload_progress;
            last.set(last.get().max(Moment::now()));
        }
        shared.wakers[1] = progress.is_pending().then(|| cx.waker().clone());
        let has_news = added > 0 || progress.is_ready();
        if let Some(reader) = shared.wakers[0].take_if(|_| has_news) {
            drop(shared);
            reader.wake();
        }
        progress
    }
}

/// The connection has ended, and a reader must not wait for ever.
impl Drop for Pump {
    fn drop(&mut self) {
        let mut shared = self.shared.lock();
        if let InboxEnd::Open = shared.end {
            shared.end = InboxEnd::Failed("the connection closed".into());
            if let Some(reader) = shared.wakers[0].take() {
                drop(shared);
                reader.wake();
            }
        }
    }
}
