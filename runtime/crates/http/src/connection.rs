//! What an HTTP connection's requests know of it.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};

use bosun_engine::memory::{OutOfMemory, Shortage, UNCHARGED};
use bosun_engine::net::{CloseSignal, ConnectionState};
use bosun_engine::os::clock::{AtomicMoment, Moment};
use bosun_engine::stats::{Limit, Stats};

use super::grpc::TlsInfo;
use super::server::{HttpWorker, Server};

pub(super) struct HttpConnection {
    pub(super) worker: Arc<HttpWorker>,
    pub(super) net: Arc<ConnectionState>,
    /// Looked up for HTTP/2 alone, since only gRPC asks and it costs a system call.
    pub(super) local: OnceLock<SocketAddr>,
    peer_text: OnceLock<Box<PeerText>>,
    pub(super) tls: Option<Box<TlsInfo>>,
    /// When it reaches its maximum age.
    pub(super) expires: Moment,
    /// On HTTP/1, there is a request whose handler has yet to start.
    pub(super) has_unstarted: AtomicBool,
    /// On HTTP/1, a request was malformed or its body left unread, so no other can follow it.
    pub(super) must_close: AtomicBool,
    /// On HTTP/1, the request's body is waiting for memory.
    pub(super) is_held_back: AtomicBool,
    /// On HTTP/2, how many of the peer's frames the responses have justified since this was cleared.
    pub(super) answered: AtomicUsize,
    /// On HTTP/2, when a large upload or download last moved. The other streams share the
    /// connection with it, so they are waiting their turn and have not stalled.
    pub(super) upload_progress: AtomicMoment,
    pub(super) download_progress: Arc<AtomicMoment>,
}

/// For spans and the access log, which would otherwise format these for each request.
pub(super) struct PeerText {
    pub(super) ip: String,
    /// With the port.
    pub(super) address: String,
}

impl HttpConnection {
    pub(super) fn new(worker: Arc<HttpWorker>, net: &Arc<ConnectionState>) -> Arc<Self> {
        // Within a tenth either way, so that connections opened together do not return together.
        let jitter = 0.9 + 0.2 * fastrand::f64();
        let age = worker.server.settings.max_connection_age;
        Arc::new(Self {
            net: Arc::clone(net),
            local: OnceLock::new(),
            peer_text: OnceLock::new(),
            tls: TlsInfo::of(net).map(Box::new),
            expires: age.map_or(Moment::NEVER, |age| net.accepted + age.mul_f64(jitter)),
            has_unstarted: AtomicBool::new(false),
            must_close: AtomicBool::new(false),
            is_held_back: AtomicBool::new(false),
            answered: AtomicUsize::new(0),
            upload_progress: AtomicMoment::new(Moment::ZERO),
            download_progress: Arc::new(AtomicMoment::new(Moment::ZERO)),
            worker,
        })
    }

    #[inline]
    pub(super) fn server(&self) -> &Server {
        &self.worker.server
    }

    #[inline]
    pub(super) fn stats(&self) -> &Stats {
        &self.net.service.stats
    }

    #[inline]
    pub(super) fn peer_text(&self) -> &PeerText {
        self.peer_text.get_or_init(|| {
            Box::new(PeerText {
                ip: self.net.peer.ip().to_string(),
                address: self.net.peer.to_string(),
            })
        })
    }

    /// Whether to read on from `bytes` of unfinished headers. If not, the connection must close,
    /// since there is no request to answer.
    #[inline]
    pub(super) fn admit_head(&self, bytes: usize) -> io::Result<()> {
        let budget = self.net.account.budget();
        if bytes <= UNCHARGED || budget.usage().fits_margin(0) || self.net.account.has_transfer() {
            return Ok(());
        }
        budget.note(Shortage::Refused);
        self.net.report(Limit::Memory);
        self.must_close.store(true, Relaxed);
        Err(io::Error::other(OutOfMemory))
    }

    /// Whether the client should take later requests to a new connection.
    #[inline]
    pub(super) fn is_retiring(&self, now: Moment) -> bool {
        now >= self.expires || self.net.handle.signal() > CloseSignal::None
    }
}

/// Keeps a connection from counting as idle, from any task.
pub(super) struct Busy(pub(super) Arc<HttpConnection>);

impl Busy {
    #[inline]
    pub(super) fn new(connection: &Arc<HttpConnection>) -> Self {
        connection.net.handle.begin_request();
        Self(Arc::clone(connection))
    }
}

impl Drop for Busy {
    #[inline]
    fn drop(&mut self) {
        let handle = &self.0.net.handle;
        if handle.end_request() {
            handle.last_active.set(Moment::now());
            handle.wake();
        }
    }
}
