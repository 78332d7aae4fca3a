//! A connection's TLS session, in the form that tonic's `Request::peer_certs` reads.

use tonic::transport::server::{Connected, TcpConnectInfo, TlsConnectInfo};

use crate::net::{ConnectionState, PeerCertificates, Socket};

pub(in crate::serve) struct TlsInfo(pub(in crate::serve) TlsConnectInfo<TcpConnectInfo>);

impl TlsInfo {
    pub(in crate::serve) fn of(connection: &ConnectionState) -> Option<Self> {
        connection.with_tls(|tls| Self(tls.connect_info()))
    }

    pub(in crate::serve) fn certificates(&self) -> Option<PeerCertificates> {
        self.0.peer_certs().map(PeerCertificates)
    }
}

/// A `TlsConnectInfo` can be made only through this trait.
impl Connected for Socket {
    type ConnectInfo = TcpConnectInfo;

    fn connect_info(&self) -> TcpConnectInfo {
        TcpConnectInfo {
            local_addr: self.local_addr(),
            remote_addr: self.peer_addr(),
        }
    }
}
