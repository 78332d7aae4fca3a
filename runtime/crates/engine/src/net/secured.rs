//! A socket with a TLS session on it.
//!
//! The listener's protocol chooses the pointer type through which the session holds its socket.
//! tonic takes a client's certificates only from a `TlsStream` whose inner type implements a trait
//! of tonic's, and only the crate that defines a type can implement that trait for the type.

use std::any::Any;
use std::io;
use std::ops::DerefMut;
use std::pin::Pin;

use futures_util::future::BoxFuture;
use rustls::ServerConnection;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::socket::Socket;

/// A pointer through which a TLS session can hold its socket, such as `Box<Socket>`.
pub trait SocketPointer: DerefMut<Target = Socket> + From<Socket> + Unpin + Send + 'static {}

impl<P: DerefMut<Target = Socket> + From<Socket> + Unpin + Send + 'static> SocketPointer for P {}

/// A `TlsStream<Pin<P>>`, for any [`SocketPointer`] `P`.
pub(crate) trait Secured: AsyncRead + AsyncWrite + Any + Unpin + Send {
    fn socket(&self) -> &Socket;
    fn socket_mut(&mut self) -> &mut Socket;
    fn session(&self) -> &ServerConnection;
}

impl<P: SocketPointer> Secured for TlsStream<Pin<P>> {
    fn socket(&self) -> &Socket {
        self.get_ref().0
    }

    fn socket_mut(&mut self) -> &mut Socket {
        self.get_mut().0
    }

    fn session(&self) -> &ServerConnection {
        self.get_ref().1
    }
}

pub(super) type Handshake = BoxFuture<'static, io::Result<Box<dyn Secured>>>;

pub(super) fn handshake<P: SocketPointer>(acceptor: TlsAcceptor, socket: Socket) -> Handshake {
    Box::pin(async move {
        let stream = acceptor.accept(Pin::new(P::from(socket))).await?;
        Ok(Box::new(stream) as _)
    })
}
