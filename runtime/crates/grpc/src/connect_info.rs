//! What tonic's `Request::remote_addr`, `local_addr` and `peer_certs` read.

use std::ops::{Deref, DerefMut};
use std::pin::Pin;

use bosun_engine::net::Socket;
use bosun_http::HttpConnection;
use http::Extensions;
use tonic::transport::server::{Connected, TcpConnectInfo, TlsConnectInfo};

/// Made at a connection's first call, since the local address costs a system call.
struct ConnectInfo {
    tcp: TcpConnectInfo,
    tls: Option<TlsConnectInfo<TcpConnectInfo>>,
}

/// Adds the extensions with which tonic's own server describes a call's connection.
pub fn add_connect_info(connection: &HttpConnection, extensions: &mut Extensions) {
    let net = &connection.net;
    let info = connection.attachment(|| ConnectInfo {
        tcp: TcpConnectInfo {
            local_addr: net.local_addr(),
            remote_addr: Some(net.peer),
        },
        tls: net.with_tls::<TlsSocket, _>(Connected::connect_info),
    });
    extensions.insert(info.tcp.clone());
    if let Some(tls) = &info.tls {
        extensions.insert(tls.clone());
    }
}

/// The pointer through which the traffic port's TLS sessions hold their sockets. It exists so that
/// this crate can implement tonic's `Connected` for the session.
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
