//! The stream that hyper reads and writes. It charges for hyper's buffers, times a request's
//! headers, and decides when hyper learns that the client has closed its side.
//!
//! hyper drops a request when it reads the end of the stream, which is right for a client that has
//! left and wrong for one that has only finished sending. TCP does not tell them apart. So the end
//! is withheld for as long as the response makes progress.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::memory::{Charge, Kind, Pressure};
use crate::net::{Connection, ConnectionState};
use crate::os::clock::Moment;
use crate::serve::connection::HttpConnection;
use crate::serve::head_limit::UNCHARGED;

/// What hyper's state and the used part of its first buffers take.
const ACTIVE_CONNECTION: usize = 12 * 1024;
/// With the buffers of axum's own WebSocket extractor.
const UPGRADED_CONNECTION: usize = 136 * 1024;
/// hyper's read buffer grows only when a read fills it.
const READ_UNDER_PRESSURE: usize = 16 * 1024 - 1;

/// A client that half-closes does so right after its request. One that closes later has given up.
const HALF_CLOSE_GAP: Duration = Duration::from_millis(50);
/// Nor is a request started that has waited this long since its client closed.
const STALE: Duration = Duration::from_secs(1);

/// What the stream shares with the connection's loop, on the same task.
#[derive(Default)]
pub(super) struct Input {
    /// How much has been read of headers that are not complete.
    head_bytes: AtomicUsize,
    /// The first request's headers are known to have arrived.
    has_whole_head: AtomicBool,
    /// Reading them has stopped, and no wake-up will come.
    is_stopped: AtomicBool,
    is_end_withheld: AtomicBool,
    may_end: AtomicBool,
    has_written: AtomicBool,
}

impl Input {
    pub(super) fn new(has_whole_head: bool) -> Self {
        Self {
            has_whole_head: has_whole_head.into(),
            ..Self::default()
        }
    }

    /// Whether hyper's buffers are too dear to keep while unfinished headers are waited for.
    pub(super) fn is_head_costly(&self, connection: &ConnectionState) -> bool {
        self.is_stopped.load(Relaxed)
            || (!self.has_whole_head.load(Relaxed) && connection.account.pressure() > Pressure::Low)
    }

    #[inline]
    pub(super) fn is_in_head(&self) -> bool {
        self.head_bytes.load(Relaxed) > 0
    }

    #[inline]
    pub(super) fn head_ended(&self, connection: &ConnectionState) {
        self.head_bytes.store(0, Relaxed);
        self.has_whole_head.store(false, Relaxed);
        connection.head_since.set(Moment::NEVER);
    }

    /// Call this when hyper has nothing more to do for now.
    #[inline]
    pub(super) fn after_poll(&self, cx: &Context<'_>, http: &HttpConnection) {
        if !self.is_end_withheld.load(Relaxed) || self.may_end.load(Relaxed) {
            return;
        }
        if !http.net.is_write_blocked() && !http.has_unstarted.load(Relaxed) {
            let has_written = self.has_written.swap(false, Relaxed);
            self.may_end.store(!has_written, Relaxed);
            cx.waker().wake_by_ref();
        }
    }
}

pub(crate) struct Http1Io {
    connection: Connection,
    http: Arc<HttpConnection>,
    input: Arc<Input>,
    buffers: Charge,
    /// The largest read and the largest write, to which hyper's buffers have grown.
    largest: [usize; 2],
}

impl Http1Io {
    pub(super) fn new(
        connection: Connection,
        http: Arc<HttpConnection>,
        input: Arc<Input>,
    ) -> Self {
        Self {
            buffers: http.net.account.charge(Kind::Overhead, ACTIVE_CONNECTION),
            connection,
            http,
            input,
            largest: [4096; 2],
        }
    }

    pub(crate) fn into_connection(self) -> Connection {
        self.connection
    }

    #[cold]
    fn grow(&mut self, direction: usize, bytes: usize) {
        self.largest[direction] = bytes;
        // The read buffer is twice the last read, and hyper holds a chunk of the last one too.
        let [read, written] = self.largest;
        self.buffers.grow_to(3 * read + written);
    }

    #[inline]
    fn poll_socket(
        &mut self,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
        most_under_pressure: usize,
    ) -> Poll<io::Result<usize>> {
        let connection = Pin::new(&mut self.connection);
        if buf.remaining() > most_under_pressure && self.http.net.account.pressure() > Pressure::Low
        {
            let mut part = ReadBuf::new(buf.initialize_unfilled_to(most_under_pressure));
            ready!(connection.poll_read(cx, &mut part))?;
            let count = part.filled().len();
            buf.advance(count);
            return Poll::Ready(Ok(count));
        }
        let before = buf.filled().len();
        ready!(connection.poll_read(cx, buf))?;
        Poll::Ready(Ok(buf.filled().len() - before))
    }

    #[cold]
    fn poll_end(&self) -> Poll<io::Result<()>> {
        let (net, input) = (&self.http.net, &self.input);
        let has_left = || {
            let status = net.tcp_status();
            let since_request = status.since_data_received;
            since_request >= STALE.min(status.since_segment_received + HALF_CLOSE_GAP)
        };
        let is_first = !input.is_end_withheld.load(Relaxed);
        if (net.handle.is_idle() && !net.is_write_blocked())
            || input.may_end.load(Relaxed)
            || (is_first && self.http.has_unstarted.load(Relaxed) && has_left())
        {
            return Poll::Ready(Ok(()));
        }
        input.is_end_withheld.store(true, Relaxed);
        Poll::Pending
    }
}

impl AsyncRead for Http1Io {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        let net = &this.http.net;
        if net.handle.is_upgraded() {
            this.buffers.grow_to(UPGRADED_CONNECTION);
            return Pin::new(&mut this.connection).poll_read(cx, buf);
        }
        let head_bytes = this.input.head_bytes.load(Relaxed);
        if head_bytes > 0 {
            if net.head_since.get() == Moment::NEVER {
                net.head_since.set(Moment::now());
            }
            // The connection's loop reads the rest, without hyper.
            if head_bytes >= UNCHARGED && this.input.is_head_costly(net) {
                this.input.is_stopped.store(true, Relaxed);
                return Poll::Pending;
            }
        }
        let most = if head_bytes > 0 {
            UNCHARGED
        } else {
            READ_UNDER_PRESSURE
        };
        let count = ready!(this.poll_socket(cx, buf, most))?;
        if count == 0 {
            return this.poll_end();
        }
        if this.http.net.handle.is_idle() {
            this.input.head_bytes.store(head_bytes + count, Relaxed);
        }
        if head_bytes + count > this.largest[0] {
            this.grow(0, head_bytes + count);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Http1Io {
    #[inline]
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.input.has_written.store(true, Relaxed);
        if buf.len() > self.largest[1] {
            self.grow(1, buf.len());
        }
        Pin::new(&mut self.connection).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.connection).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    #[inline]
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.connection).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.connection).poll_shutdown(cx)
    }
}
