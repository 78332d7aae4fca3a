//! The byte stream that a handler gets. It tells the engine's `Closer` when the connection is idle.

use std::fmt;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::task::{Context, Poll};

use bosun_engine::net::{self, CloseSignal, ConnectionState, PeerCertificates};
use bosun_engine::os::clock::Moment;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::flags::WatchFlags;

/// One client's connection to a named listener, after admission and any TLS handshake.
///
/// The connection is idle while a read waits and nothing is written. A read fails once the
/// connection has been idle for `BOSUN_IDLE_TIMEOUT`, or for half a second when the service drains
/// or needs room for another client. A write fails once the peer has read nothing for
/// `BOSUN_IO_TIMEOUT`.
///
/// Dropping this value closes the connection, once the flushed bytes have been delivered.
pub struct Connection {
    pub(super) inner: net::Connection,
    flags: Arc<WatchFlags>,
    is_idle: bool,
}

impl Connection {
    pub(super) fn new(inner: net::Connection, flags: Arc<WatchFlags>) -> Self {
        inner.state().handle.begin_request();
        Self {
            inner,
            flags,
            is_idle: false,
        }
    }

    /// The client's address: the one in the PROXY header, if there was one.
    pub fn peer_addr(&self) -> SocketAddr {
        self.state().peer
    }

    /// The certificates that the client authenticated with, if `BOSUN_TLS_CLIENT_CA` is set.
    pub fn peer_certificates(&self) -> Option<PeerCertificates> {
        self.state().peer_certificates()
    }

    /// Whether the service is about to stop. If so, return from the handler at the next point where
    /// the client loses nothing, so that the client reconnects to another pod.
    ///
    /// To wait for the drain, use `App::drain`.
    pub fn is_draining(&self) -> bool {
        use CloseSignal::{Abort, Drain, Reconnect};
        matches!(self.state().handle.signal(), Reconnect | Drain | Abort)
    }

    pub(super) fn state(&self) -> &Arc<ConnectionState> {
        self.inner.state()
    }

    pub(super) fn set_idle(&mut self, is_idle: bool) {
        if std::mem::replace(&mut self.is_idle, is_idle) == is_idle {
            return;
        }
        let handle = &self.state().handle;
        if is_idle {
            handle.last_active.set(Moment::now());
            handle.end_request();
            self.notify();
        } else {
            handle.begin_request();
        }
    }

    /// Makes the task that polls the `Closer` look at the connection's deadlines again.
    fn notify(&self) {
        if !self.flags.is_watched.load(SeqCst) {
            self.state().handle.wake();
        }
    }

    /// Notes that an error comes from the connection, and is not the handler's fault.
    pub(super) fn fail(&self, error: io::Error) -> io::Error {
        self.flags.has_failed.store(true, Relaxed);
        error
    }

    pub(super) fn check_readable(&self) -> io::Result<()> {
        match self.flags.read_error.get() {
            None => Ok(()),
            Some(&kind) => Err(self.fail(io::Error::new(kind, "the idle connection was closed"))),
        }
    }

    /// Reads, and leaves the caller to decide whether a pending read makes the connection idle.
    pub(super) fn poll_receive(
        &mut self,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.check_readable()?;
        let read = Pin::new(&mut self.inner).poll_read(cx, buf);
        read.map_err(|error| self.fail(error))
    }

    fn written<T>(&self, result: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        if result.is_pending() {
            self.notify();
        } else if self.is_idle {
            self.state().handle.last_active.set(Moment::now());
        }
        result.map_err(|error| self.fail(error))
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = self.poll_receive(cx, buf);
        self.set_idle(read.is_pending());
        read
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let result = Pin::new(&mut self.inner).poll_write_vectored(cx, bufs);
        self.written(result)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let result = Pin::new(&mut self.inner).poll_flush(cx);
        // A flush may have nothing to send, so it does not count as activity.
        if result.is_pending() {
            self.notify();
        }
        result.map_err(|error| self.fail(error))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let result = Pin::new(&mut self.inner).poll_shutdown(cx);
        self.written(result)
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let peer = self.peer_addr();
        f.debug_tuple("Connection").field(&peer).finish()
    }
}
