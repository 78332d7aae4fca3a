//! The stream that hyper reads and writes. It times a request's headers, charges for hyper's
//! [`Buffers`], and withholds the end of the stream as its [`Input`] says.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use bosun_engine::memory::{Charge, Kind};
use bosun_engine::net::{Connection, ConnectionState};
use bosun_engine::os::clock::Moment;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::buffers::{self, Buffers};
use super::input::{Event, Exchange, Input, InputCell, has_left};
use crate::connection::HttpConnection;

/// What the stream shares with the connection's loop, on the same task.
#[derive(Default)]
pub(super) struct Shared {
    input: InputCell,
    have_buffers_grown: AtomicBool,
}

impl Shared {
    pub(super) fn is_in_head(&self) -> bool {
        self.input.get().head_bytes() > 0
    }

    pub(super) fn have_buffers_grown(&self) -> bool {
        self.have_buffers_grown.load(Relaxed)
    }

    pub(super) fn head_ended(&self, connection: &ConnectionState) {
        self.input.step(Event::ParsedHead);
        connection.head_since.set(Moment::NEVER);
    }

    /// Call this when hyper has nothing more to do for now.
    pub(super) fn after_poll(&self, cx: &Context<'_>, http: &HttpConnection) {
        let before = self.input.get();
        let is_closed = !matches!(before, Input::Open { .. });
        if is_closed && self.input.step(Event::Polled(exchange(http))) != before {
            cx.waker().wake_by_ref();
        }
    }
}

fn exchange(http: &HttpConnection) -> Exchange {
    if http.net.handle.is_idle() && !http.net.is_write_blocked() {
        Exchange::Idle
    } else if http.has_unstarted.load(Relaxed) {
        Exchange::Queued
    } else if http.net.is_write_blocked() {
        Exchange::Blocked
    } else {
        Exchange::Handling
    }
}

pub(crate) struct Http1Io {
    connection: Connection,
    http: Arc<HttpConnection>,
    shared: Arc<Shared>,
    buffers: Buffers,
    charge: Charge,
}

impl Http1Io {
    pub(super) fn new(
        connection: Connection,
        http: Arc<HttpConnection>,
        shared: Arc<Shared>,
    ) -> Self {
        let buffers = Buffers::default();
        Self {
            charge: http.net.account.charge(Kind::Overhead, buffers.size()),
            connection,
            http,
            shared,
            buffers,
        }
    }

    pub(crate) fn into_connection(self) -> Connection {
        self.connection
    }

    fn charge_for_buffers(&mut self) {
        if self.buffers.have_grown() {
            self.shared.have_buffers_grown.store(true, Relaxed);
            self.charge.grow_to(self.buffers.size());
        }
    }

    /// Reads from the socket. hyper's buffer may grow only for an admitted message, or while memory
    /// is plentiful.
    fn poll_socket(
        &mut self,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<usize>> {
        let (connection, account) = (Pin::new(&mut self.connection), &self.http.net.account);
        let before = buf.filled().len();
        if account.budget().usage().has_plenty()
            || account.has_transfer()
            || buf.remaining() <= buffers::MODEST_READ
        {
            ready!(connection.poll_read(cx, buf))?;
        } else {
            let mut part = ReadBuf::new(buf.initialize_unfilled_to(buffers::MODEST_READ));
            ready!(connection.poll_read(cx, &mut part))?;
            let count = part.filled().len();
            buf.advance(count);
        }
        Poll::Ready(Ok(buf.filled().len() - before))
    }

    /// No waker is stored for a withheld end. Whatever moves the response on wakes the task, and
    /// [`Shared::after_poll`] wakes it when the state changes.
    #[cold]
    fn poll_end(&self) -> Poll<io::Result<()>> {
        let exchange = exchange(&self.http);
        // The TCP status costs a system call, and matters only to a queued request.
        let has_left = exchange == Exchange::Queued && has_left(&self.http.net.tcp_status());
        match (self.shared.input).step(Event::EndOfStream { exchange, has_left }) {
            Input::Ended => Poll::Ready(Ok(())),
            _ => Poll::Pending,
        }
    }
}

impl AsyncRead for Http1Io {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        let net = &this.http.net;
        if net.handle.is_upgraded() {
            this.charge.grow_to(buffers::UPGRADED);
            return Pin::new(&mut this.connection).poll_read(cx, buf);
        }
        let head_bytes = this.shared.input.get().head_bytes();
        if head_bytes > 0 && net.head_since.get() == Moment::NEVER {
            net.head_since.set(Moment::now());
        }
        // The request's body is waiting for memory. If hyper read ahead now, the kernel would grow
        // the socket's buffer. No waker is stored, because the body's reader wakes the connection
        // when the wait ends.
        if this.http.is_held_back.load(Relaxed) {
            return Poll::Pending;
        }
        let count = ready!(this.poll_socket(cx, buf))?;
        if count == 0 {
            return this.poll_end();
        }
        this.http.admit_head(head_bytes)?;
        if this.http.net.handle.is_idle() {
            this.shared.input.step(Event::ReadHead(count));
        }
        this.buffers.read(head_bytes + count);
        this.charge_for_buffers();
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Http1Io {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.shared.input.step(Event::Wrote);
        self.buffers.wrote(buf.len());
        self.charge_for_buffers();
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

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.connection).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.connection).poll_shutdown(cx)
    }
}
