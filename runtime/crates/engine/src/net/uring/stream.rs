//! A TCP stream whose reads and writes complete through a ring. Any thread may use or drop it.

use std::io::{self, IoSlice};
use std::net::TcpStream;
use std::os::fd::{AsFd, BorrowedFd};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::connection::{RingContext, SocketState};
use super::ring::Ring;

/// As with any socket, a write that succeeds has been accepted, not delivered, and a failure to
/// deliver is reported by a later call. Accepted bytes are still sent after the stream is dropped.
/// Shutting down waits until the kernel has them all.
pub struct UringStream {
    ring: Ring,
    key: usize,
    socket: Arc<TcpStream>,
}

impl Ring {
    /// Takes over a connected socket, which must not be registered with a runtime.
    pub(crate) fn adopt(&self, socket: TcpStream) -> io::Result<UringStream> {
        let socket = Arc::new(socket);
        Ok(UringStream {
            ring: self.clone(),
            key: self.with(|proactor| proactor.open(Arc::clone(&socket))),
            socket,
        })
    }
}

impl UringStream {
    /// Keeps `guard` until the descriptor is closed, which may be after the stream is dropped.
    pub(crate) fn keep_until_closed(&self, guard: Arc<dyn Send + Sync>) {
        self.update(|connection, _| connection.guard = Some(guard));
    }

    /// The size of the buffer for bytes that the ring has received, and the stream's owner has yet
    /// to read.
    pub(crate) fn read_ahead(&self) -> usize {
        self.update(|connection, _| connection.read_ahead())
    }

    fn update<T>(&self, action: impl FnOnce(&mut SocketState, &mut RingContext) -> T) -> T {
        self.ring.with(|proactor| proactor.update(self.key, action))
    }
}

impl AsyncRead for UringStream {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.update(|connection, shared| connection.poll_read(shared, cx, buf))
    }
}

impl AsyncWrite for UringStream {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.update(|connection, shared| connection.poll_write(shared, cx, slices))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.update(|connection, _| connection.poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.update(|connection, shared| connection.poll_shutdown(shared, cx))
    }
}

impl AsFd for UringStream {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for UringStream {
    fn drop(&mut self) {
        self.ring.with(|proactor| proactor.close(self.key));
    }
}
