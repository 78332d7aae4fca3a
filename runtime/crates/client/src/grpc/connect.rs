//! One HTTP/2 connection. Its task runs on the runtime of the call that needed it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use axum::BoxError;
use bosun_engine::os;
use bytes::Bytes;
use h2::client::{ResponseFuture, SendRequest};
use h2::{Ping, PingPong, SendStream};
use http::header::TE;
use http::{HeaderValue, Request};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;

use crate::limits::{CONNECT_TIMEOUT, CONNECTION_WINDOW, STREAM_WINDOW};
use crate::target::Target;
use crate::tls::ClientTls;

/// Pings find a peer that froze under a call. gRPC's Go and Java servers hang up on a client that
/// pings more often than this, or with no call open.
const PING_INTERVAL: Duration = Duration::from_secs(300);
/// The kernel finds a vanished peer sooner, and troubles no server by it.
const DEAD_PEER: Duration = Duration::from_secs(20);
/// Until the server has stated its limit. RFC 9113 advises it to allow at least this many.
const ASSUMED_MAX_STREAMS: usize = 100;
const MAX_HEADERS: u32 = 64 * 1024;
/// The most that calls may hold in the h2 crate before their streams have opened, and what each
/// counts for beside its message.
const MAX_UNOPENED: usize = 1 << 20;
const UNOPENED_CALL: usize = 4 * 1024;
/// The kernel would otherwise take megabytes for a frozen upstream, and deliver them when it thaws.
const MAX_UNSENT: u32 = 256 * 1024;

/// The connection closes once every clone is dropped and its calls have ended.
#[derive(Clone)]
pub(super) struct GrpcConnection {
    sender: SendRequest<Bytes>,
    usage: Arc<ConnectionUsage>,
    unopened: Arc<Semaphore>,
}

/// A call's place among those whose streams have yet to open.
///
/// The h2 crate cannot withdraw such a call: even after a reset it keeps the body, and sends it once
/// the upstream reads again. So calls wait here instead, where a caller can leave. It does not tell
/// when a stream opens either, but it drops the headers then. So this is the value of `te`.
pub(super) struct Place {
    _permit: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Place {
    fn as_ref(&self) -> &[u8] {
        b"trailers"
    }
}

#[derive(Default)]
struct ConnectionUsage {
    is_closed: AtomicBool,
    calls: AtomicUsize,
}

/// Counts as a call on its connection until it is dropped.
pub(super) struct OpenCall(Arc<ConnectionUsage>);

impl Drop for OpenCall {
    fn drop(&mut self) {
        self.0.calls.fetch_sub(1, Relaxed);
    }
}

impl GrpcConnection {
    pub(super) async fn open(
        target: &Target,
        address: SocketAddr,
        tls: ClientTls,
    ) -> Result<Self, BoxError> {
        let connect = async {
            let socket = TcpStream::connect(address).await?;
            socket.set_nodelay(true)?;
            let options = socket2::SockRef::from(&socket);
            let probes = socket2::TcpKeepalive::new()
                .with_time(DEAD_PEER / 2)
                .with_interval(DEAD_PEER / 4);
            options.set_tcp_keepalive(&probes)?;
            // Some sandboxed kernels lack this option, and the connection is still worth having.
            let _ = os::socket::limit_unacknowledged(&options, DEAD_PEER);
            os::socket::limit_unsent(&options, MAX_UNSENT);
            if !target.is_tls() {
                return Self::handshake(socket).await;
            }
            let name = ServerName::try_from(target.host.clone())?;
            Self::handshake(TlsConnector::from(tls).connect(name, socket).await?).await
        };
        let outcome = timeout(CONNECT_TIMEOUT, connect).await;
        outcome.unwrap_or_else(|_| Err("timed out".into()))
    }

    async fn handshake(
        io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> Result<Self, BoxError> {
        let (sender, mut driver) = h2::client::Builder::new()
            .enable_push(false)
            .initial_max_send_streams(ASSUMED_MAX_STREAMS)
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_header_list_size(MAX_HEADERS)
            // Late answers to cancelled calls count as errors, and would close the connection.
            .max_local_error_reset_streams(None)
            .handshake(io)
            .await?;
        let pings = driver.ping_pong().expect("nothing else has taken it");
        let usage = Arc::<ConnectionUsage>::default();
        let unopened = Arc::new(Semaphore::new(MAX_UNOPENED));
        let (watched, places) = (Arc::clone(&usage), Arc::clone(&unopened));
        tokio::spawn(async move {
            tokio::select! {
                // Its errors reach the calls that they fail.
                _ = driver => {}
                () = until_unresponsive(pings, &watched) => {}
            }
            watched.is_closed.store(true, Relaxed);
            places.close();
        });
        Ok(Self {
            sender,
            usage,
            unopened,
        })
    }

    /// Whether it is known to take no more calls.
    pub(super) fn is_closed(&self) -> bool {
        self.usage.is_closed.load(Relaxed)
    }

    /// Waits until a call with a message of `bytes` may start, or the connection has closed.
    pub(super) async fn place(&self, bytes: usize) -> Place {
        let size = (bytes + UNOPENED_CALL).min(MAX_UNOPENED) as u32;
        let _permit = Arc::clone(&self.unopened)
            .acquire_many_owned(size)
            .await
            .ok();
        Place { _permit }
    }

    /// Starts a call. On an error nothing was sent, and if the connection was the cause, it is
    /// [closed](Self::is_closed).
    pub(super) fn start(
        &mut self,
        mut head: Request<()>,
        place: Place,
    ) -> Result<(ResponseFuture, SendStream<Bytes>, OpenCall), h2::Error> {
        let mut te =
            HeaderValue::from_maybe_shared(Bytes::from_owner(place)).expect("it is a word");
        // Or the encoder's table would keep it.
        te.set_sensitive(true);
        head.headers_mut().insert(TE, te);
        let (response, stream) = self.sender.send_request(head, false).inspect_err(|_| {
            let usable = (self.sender).poll_ready(&mut Context::from_waker(Waker::noop()));
            if let Poll::Ready(Err(_)) = usable {
                self.usage.is_closed.store(true, Relaxed);
            }
        })?;
        self.usage.calls.fetch_add(1, Relaxed);
        Ok((response, stream, OpenCall(Arc::clone(&self.usage))))
    }
}

async fn until_unresponsive(mut pings: PingPong, usage: &ConnectionUsage) {
    loop {
        sleep(PING_INTERVAL).await;
        let has_calls = usage.calls.load(Relaxed) > 0;
        if has_calls && (timeout(DEAD_PEER, pings.ping(Ping::opaque())).await).is_err() {
            return;
        }
    }
}
