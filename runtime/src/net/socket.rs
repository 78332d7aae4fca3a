//! A connection's byte stream, on either I/O back end, with or without TLS.
//!
//! Invariant: a socket crosses threads only while [`Socket::Loose`]. A tokio stream stays tied to
//! the runtime that registered it, and would go on waking through the boss.

use std::io::{self, IoSlice};
use std::mem;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::pin::Pin;
use std::task::{Context, Poll};

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::server::TlsStream;
use tonic::transport::server::{Connected, TcpConnectInfo, TlsConnectInfo};

#[cfg(feature = "io-uring")]
use super::uring;
use crate::plan::Backend;

/// How one reactor's sockets do their I/O.
#[derive(Clone)]
pub(crate) enum Driver {
    Epoll,
    #[cfg(feature = "io-uring")]
    Ring(uring::Ring),
}

impl Driver {
    /// Call this on the reactor's own thread.
    pub(crate) fn new(backend: Backend) -> io::Result<Self> {
        match backend {
            Backend::Epoll => Ok(Self::Epoll),
            #[cfg(feature = "io-uring")]
            Backend::IoUring => uring::Ring::new().map(Self::Ring),
            #[cfg(not(feature = "io-uring"))]
            Backend::IoUring => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    /// Delivers completions, without end. tokio itself does that for epoll.
    pub(crate) async fn drive(self) {
        #[cfg(feature = "io-uring")]
        if let Self::Ring(ring) = self {
            ring.drive().await;
        }
    }

    /// Submits and reaps what is pending. Call it as the reactor parks and as it wakes.
    pub(crate) fn turn(&self) {
        #[cfg(feature = "io-uring")]
        if let Self::Ring(ring) = self {
            ring.before_park();
        }
    }
}

pub(crate) enum Socket {
    /// Registered with no runtime.
    Loose(std::net::TcpStream),
    Epoll(TcpStream),
    #[cfg(feature = "io-uring")]
    Ring(uring::Stream),
    /// What remains after a failed change of state.
    Lost,
}

impl Socket {
    fn fd(&self) -> Option<BorrowedFd<'_>> {
        match self {
            Self::Loose(stream) => Some(stream.as_fd()),
            Self::Epoll(stream) => Some(stream.as_fd()),
            #[cfg(feature = "io-uring")]
            Self::Ring(stream) => Some(stream.as_fd()),
            Self::Lost => None,
        }
    }

    /// Registers a loose socket with the current runtime.
    pub(super) fn attach(&mut self, driver: &Driver) -> io::Result<()> {
        *self = match (mem::replace(self, Self::Lost), driver) {
            (Self::Loose(stream), Driver::Epoll) => Self::Epoll(TcpStream::from_std(stream)?),
            #[cfg(feature = "io-uring")]
            (Self::Loose(stream), Driver::Ring(ring)) => Self::Ring(ring.adopt(stream)?),
            (attached, _) => attached,
        };
        Ok(())
    }

    /// Undoes [`attach`](Self::attach) on epoll, where handshakes run.
    pub(super) fn detach(&mut self) -> io::Result<()> {
        *self = match mem::replace(self, Self::Lost) {
            Self::Epoll(stream) => Self::Loose(stream.into_std()?),
            other => other,
        };
        Ok(())
    }

    fn local_addr(&self) -> Option<SocketAddr> {
        SockRef::from(&self.fd()?).local_addr().ok()?.as_socket()
    }
}

/// Calls a poll method on whichever stream a [`Socket`] holds.
macro_rules! on_stream {
    ($socket:expr, $method:ident($($argument:expr),*)) => {
        match $socket {
            Socket::Epoll(stream) => Pin::new(stream).$method($($argument),*),
            #[cfg(feature = "io-uring")]
            Socket::Ring(stream) => Pin::new(stream).$method($($argument),*),
            Socket::Loose(_) | Socket::Lost => Poll::Ready(Err(io::ErrorKind::NotConnected.into())),
        }
    };
}

impl AsyncRead for Socket {
    #[inline]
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

    #[inline]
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

    #[inline]
    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        on_stream!(self.get_mut(), poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        on_stream!(self.get_mut(), poll_shutdown(cx))
    }
}

/// tonic's `TlsConnectInfo`, which `peer_certs()` reads, can be made only through this trait.
impl Connected for Socket {
    type ConnectInfo = TcpConnectInfo;

    fn connect_info(&self) -> TcpConnectInfo {
        let peer = |fd| SockRef::from(&fd).peer_addr().ok()?.as_socket();
        TcpConnectInfo {
            local_addr: self.local_addr(),
            remote_addr: self.fd().and_then(peer),
        }
    }
}

pub(crate) enum Transport {
    Plain(Socket),
    Tls(Box<TlsStream<Socket>>),
}

impl Transport {
    fn socket(&self) -> &Socket {
        match self {
            Self::Plain(socket) => socket,
            Self::Tls(tls) => tls.get_ref().0,
        }
    }

    /// Registers the connection with the reactor that will serve it. Call this on that reactor.
    pub(crate) fn attach(&mut self, driver: &Driver) -> io::Result<()> {
        match self {
            Self::Plain(socket) => socket.attach(driver),
            Self::Tls(tls) => tls.get_mut().0.attach(driver),
        }
    }

    pub(crate) fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.socket().fd()
    }

    pub(crate) fn local_addr(&self) -> Option<SocketAddr> {
        self.socket().local_addr()
    }

    pub(crate) fn tls_info(&self) -> Option<TlsConnectInfo<TcpConnectInfo>> {
        match self {
            Self::Plain(_) => None,
            Self::Tls(tls) => Some(tls.connect_info()),
        }
    }

    #[inline]
    pub(crate) fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        match self {
            Self::Plain(socket) => Pin::new(socket).poll_read(cx, buf),
            Self::Tls(tls) => Pin::new(tls).poll_read(cx, buf),
        }
    }

    #[inline]
    pub(crate) fn poll_write(
        &mut self,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match self {
            Self::Plain(socket) => Pin::new(socket).poll_write_vectored(cx, bufs),
            Self::Tls(tls) => Pin::new(tls).poll_write_vectored(cx, bufs),
        }
    }

    #[inline]
    pub(crate) fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self {
            Self::Plain(socket) => Pin::new(socket).poll_flush(cx),
            Self::Tls(tls) => Pin::new(tls).poll_flush(cx),
        }
    }

    pub(crate) fn poll_shutdown(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self {
            Self::Plain(socket) => Pin::new(socket).poll_shutdown(cx),
            Self::Tls(tls) => Pin::new(tls).poll_shutdown(cx),
        }
    }
}
