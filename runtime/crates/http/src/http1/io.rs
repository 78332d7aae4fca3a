//! The stream that hyper reads and writes. It times a request's headers, charges for hyper's
//! [`Buffers`], and carries out what [`End`] decides.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Context, Poll, ready};

use bosun_engine::memory::{Charge, Kind};
use bosun_engine::net::{Connection, ConnectionState};
use bosun_engine::os::clock::Moment;
use crossbeam_utils::atomic::AtomicCell;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::buffers::{self, Buffers};
use super::end::{End, Exchange};
use crate::connection::HttpConnection;

/// What the stream shares with the connection's loop, on the same task.
#[derive(Default)]
pub(super) struct Input {
    /// The bytes read so far of a request's incomplete headers.
    head_bytes: AtomicUsize,
    end: AtomicCell<End>,
    have_buffers_grown: AtomicBool,
}

impl Input {
    pub(super) fn is_in_head(&self) -> bool {
        self.head_bytes.load(Relaxed) > 0
    }

    pub(super) fn have_buffers_grown(&self) -> bool {
        self.have_buffers_grown.load(Relaxed)
    }

    pub(super) fn head_ended(&self, connection: &ConnectionState) {
        self.head_bytes.store(0, Relaxed);
        connection.head_since.set(Moment::NEVER);
    }

    /// Call this when hyper has nothing more to do for now.
    pub(super) fn after_poll(&self, cx: &Context<'_>, http: &HttpConnection) {
        let before = self.end.load();
        if before != End::Open {
            let after = before.polled(exchange(http));
            self.end.store(after);
            if after != before {
                cx.waker().wake_by_ref();
            }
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
    input: Arc<Input>,
    buffers: Buffers,
    charge: Charge,
}

impl Http1Io {
    pub(super) fn new(
        connection: Connection,
        http: Arc<HttpConnection>,
        input: Arc<Input>,
    ) -> Self {
        let buffers = Buffers::default();
        Self {
            charge: http.net.account.charge(Kind::Overhead, buffers.size()),
            connection,
            http,
            input,
            buffers,
        }
    }

    pub(crate) fn into_connection(self) -> Connection {
        self.connection
    }

    fn charge_for_buffers(&mut self) {
        if self.buffers.have_grown() {
            self.input.have_buffers_grown.store(true, Relaxed);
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

    #[cold]
    fn poll_end(&self) -> Poll<io::Result<()>> {
        let status = || self.http.net.tcp_status();
        let end = self.input.end.load().found(exchange(&self.http), status);
        self.input.end.store(end);
        match end {
            End::Delivered => Poll::Ready(Ok(())),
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
        let head_bytes = this.input.head_bytes.load(Relaxed);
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
            this.input.head_bytes.store(head_bytes + count, Relaxed);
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
        self.input.end.store(self.input.end.load().written());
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
