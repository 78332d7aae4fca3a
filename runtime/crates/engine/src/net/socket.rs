//! A connection's byte stream, on either I/O back end.
//!
//! Invariant: a socket crosses threads only while [`Socket::Unregistered`]. A tokio stream stays
//! tied to the runtime that registered it, so its wake-ups would go on passing through the boss.

use std::io::{self, IoSlice};
use std::mem;
use std::net::{Shutdown, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

#[cfg(io_uring)]
use super::uring;
use crate::plan::Backend;

/// How one reactor's sockets do their I/O.
#[derive(Clone)]
pub(crate) enum Driver {
    Epoll,
    #[cfg(io_uring)]
    Ring(uring::Ring),
}

impl Driver {
    /// Call this on the reactor's own thread.
    pub(crate) fn new(backend: Backend) -> io::Result<Self> {
        match backend {
            Backend::Epoll => Ok(Self::Epoll),
            #[cfg(io_uring)]
            Backend::IoUring => uring::Ring::new().map(Self::Ring),
            #[cfg(not(io_uring))]
            Backend::IoUring => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    /// Delivers io_uring's completions, and never returns. For epoll this returns at once, since
    /// tokio does the work.
    pub(crate) async fn drive(self) {
        #[cfg(io_uring)]
        if let Self::Ring(ring) = self {
            ring.drive().await;
        }
    }

    /// Submits pending operations and reaps completions. Call this as the reactor parks and as it
    /// wakes.
    pub(crate) fn turn(&self) {
        #[cfg(io_uring)]
        if let Self::Ring(ring) = self {
            ring.before_park();
        }
    }
}

pub enum Socket {
    /// Registered with no runtime.
    Unregistered(std::net::TcpStream),
    Epoll(TcpStream),
    #[cfg(io_uring)]
    Ring(uring::UringStream),
    Closed,
}

impl Socket {
    pub(super) fn fd(&self) -> Option<BorrowedFd<'_>> {
        match self {
            Self::Unregistered(stream) => Some(stream.as_fd()),
            Self::Epoll(stream) => Some(stream.as_fd()),
            #[cfg(io_uring)]
            Self::Ring(stream) => Some(stream.as_fd()),
            Self::Closed => None,
        }
    }

    /// The most unread input that the socket holds, including what io_uring has read ahead.
    pub(super) fn receive_buffer(&self) -> usize {
        let size = |fd| SockRef::from(&fd).recv_buffer_size().ok();
        let in_kernel = self.fd().and_then(size).unwrap_or(0);
        match self {
            #[cfg(io_uring)]
            Self::Ring(stream) => in_kernel + stream.read_ahead(),
            _ => in_kernel,
        }
    }

    /// Registers the socket with the current runtime.
    pub(super) fn attach(&mut self, driver: &Driver) -> io::Result<()> {
        *self = match (mem::replace(self, Self::Closed), driver) {
            (Self::Unregistered(stream), Driver::Epoll) => {
                Self::Epoll(TcpStream::from_std(stream)?)
            }
            #[cfg(io_uring)]
            (Self::Unregistered(stream), Driver::Ring(ring)) => Self::Ring(ring.adopt(stream)?),
            (attached, _) => attached,
        };
        Ok(())
    }

    /// Undoes [`attach`](Self::attach) on epoll, where handshakes run.
    pub(super) fn detach(&mut self) -> io::Result<()> {
        *self = match mem::replace(self, Self::Closed) {
            Self::Epoll(stream) => Self::Unregistered(stream.into_std()?),
            other => other,
        };
        Ok(())
    }

    pub fn peer_addr(&self) -> Option<SocketAddr> {
        SockRef::from(&self.fd()?).peer_addr().ok()?.as_socket()
    }

    pub fn local_addr(&self) -> Option<SocketAddr> {
        SockRef::from(&self.fd()?).local_addr().ok()?.as_socket()
    }

    /// Ends any write in progress, and makes closing the socket send a reset.
    pub(super) fn abort(&self) {
        if let Some(fd) = self.fd() {
            // If either call fails, the connection is broken already.
            let _ = SockRef::from(&fd).set_linger(Some(Duration::ZERO));
            let _ = SockRef::from(&fd).shutdown(Shutdown::Both);
        }
    }
}

/// Calls a poll method on whichever stream a [`Socket`] holds.
macro_rules! on_stream {
    ($socket:expr, $method:ident($($argument:expr),*)) => {
        match $socket {
            Socket::Epoll(stream) => Pin::new(stream).$method($($argument),*),
            #[cfg(io_uring)]
            Socket::Ring(stream) => Pin::new(stream).$method($($argument),*),
            Socket::Unregistered(_) | Socket::Closed => Poll::Ready(Err(io::ErrorKind::NotConnected.into())),
        }
    };
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        on_stream!(self.get_mut(), poll_read(cx, buf))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        on_stream!(self.get_mut(), poll_write(cx, buf))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match bufs {
            // `send` is cheaper than `writev`.
            [only] => on_stream!(self.get_mut(), poll_write(cx, only)),
            _ => on_stream!(self.get_mut(), poll_write_vectored(cx, bufs)),
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        on_stream!(self.get_mut(), poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        on_stream!(self.get_mut(), poll_shutdown(cx))
    }
}
