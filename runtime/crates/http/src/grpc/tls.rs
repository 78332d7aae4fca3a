//! A connection's TLS session, in the form that tonic's `Request::peer_certs` reads.

use std::ops::{Deref, DerefMut};
use std::pin::Pin;

use bosun_engine::net::{ConnectionState, PeerCertificates, Socket};
use tonic::transport::server::{Connected, TcpConnectInfo, TlsConnectInfo};

pub(crate) struct TlsInfo(pub(crate) TlsConnectInfo<TcpConnectInfo>);

impl TlsInfo {
    pub(crate) fn of(connection: &ConnectionState) -> Option<Self> {
        connection.with_tls::<TlsSocket, _>(|tls| Self(tls.connect_info()))
    }

    pub(crate) fn certificates(&self) -> Option<PeerCertificates> {
        self.0.peer_certs().map(PeerCertificates)
    }
}

/// What the port's TLS sessions hold their sockets through.
pub struct TlsSocket(Socket);

impl From<Socket> for TlsSocket {
    fn from(socket: Socket) -> Self {
        Self(socket)
    }
}

impl Deref for TlsSocket {
    type Target = Socket;

    fn deref(&self) -> &Socket {
        &self.0
    }
}

impl DerefMut for TlsSocket {
    fn deref_mut(&mut self) -> &mut Socket {
        &mut self.0
    }
}

/// A `TlsConnectInfo` can be made only through this trait.
impl Connected for Pin<TlsSocket> {
    type ConnectInfo = TcpConnectInfo;

    fn connect_info(&self) -> TcpConnectInfo {
        TcpConnectInfo {
            local_addr: self.local_addr(),
            remote_addr: self.peer_addr(),
        }
    }
}
