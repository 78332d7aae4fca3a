//! Opens one HTTP/2 connection. Its tasks run on the runtime of the call that needed it, which
//! Bosun keeps going until every request has drained.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::BoxError;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tonic::body::Body;

use crate::client::limits::{CONNECT_TIMEOUT, CONNECTION_WINDOW, STREAM_WINDOW};
use crate::client::target::Target;

/// Pings find a peer that vanished under a call. gRPC's Go and Java servers hang up on a client
/// that pings a silent connection more often than this.
const PING_INTERVAL: Duration = Duration::from_secs(300);
/// The kernel finds a vanished peer sooner, and troubles no server by it.
const DEAD_PEER: Duration = Duration::from_secs(20);

pub(super) type Sender = http2::SendRequest<Body>;

pub(super) struct Connector {
    tls: Option<(TlsConnector, ServerName<'static>)>,
}

impl Connector {
    pub(super) fn new(target: &Target, tls: ClientConfig) -> Result<Self, BoxError> {
        if !target.is_tls() {
            return Ok(Self { tls: None });
        }
        Ok(Self {
            tls: Some((Arc::new(tls).into(), target.host.clone().try_into()?)),
        })
    }

    pub(super) async fn connect(&self, address: SocketAddr) -> Result<Sender, BoxError> {
        let connect = async {
            let socket = TcpStream::connect(address).await?;
            socket.set_nodelay(true)?;
            let options = socket2::SockRef::from(&socket);
            let probes = socket2::TcpKeepalive::new()
                .with_time(DEAD_PEER / 2)
                .with_interval(DEAD_PEER / 4);
            options.set_tcp_keepalive(&probes)?;
            // Some sandboxed kernels lack this option, and the connection is still worth having.
            let _ = options.set_tcp_user_timeout(Some(DEAD_PEER));
            match &self.tls {
                Some((tls, name)) => handshake(tls.connect(name.clone(), socket).await?).await,
                None => handshake(socket).await,
            }
        };
        tokio::time::timeout(CONNECT_TIMEOUT, connect)
            .await
            .unwrap_or_else(|_| Err("timed out".into()))
    }
}

async fn handshake(
    io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Result<Sender, BoxError> {
    let (connection, driver) = http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(PING_INTERVAL)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .handshake(TokioIo::new(io))
        .await?;
    // Its errors reach the calls that they fail.
    tokio::spawn(driver);
    Ok(connection)
}
