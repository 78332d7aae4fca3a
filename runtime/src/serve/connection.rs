//! What a connection's I/O object, protocol loop and requests know in common.

use std::net::SocketAddr;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use tonic::transport::server::{TcpConnectInfo, TlsConnectInfo};

use super::Server;
use crate::net::{Admitted, Link, Order, Slot};
use crate::os::clock::{AtomicMoment, Moment};
use crate::stats::WorkerStats;

pub(super) struct Connection {
    pub(super) server: Arc<Server>,
    pub(super) link: Arc<Link>,
    pub(super) worker: usize,
    pub(super) peer: SocketAddr,
    /// Looked up for HTTP/2 alone, since only gRPC asks and it costs a system call.
    pub(super) local: OnceLock<SocketAddr>,
    pub(super) tls: Option<Box<TlsConnectInfo<TcpConnectInfo>>>,
    /// When it reaches its maximum age.
    pub(super) expires: Moment,
    /// When a request's headers must be complete, or `NEVER` if none are awaited.
    pub(super) head_due: AtomicMoment,
    /// The socket took no more at the last write.
    pub(super) write_blocked: AtomicBool,
    /// The wire is to send an HTTP/2 GOAWAY of its own, at the next flush.
    pub(super) notice_due: AtomicBool,
    /// An HTTP/1 request's body was left unread, so the connection cannot carry another.
    pub(super) body_unread: AtomicBool,
}

impl Connection {
    pub(super) fn new(server: Arc<Server>, admitted: &Admitted, slot: &Slot) -> Arc<Self> {
        // Within a tenth either way, so that connections opened together do not return together.
        let jitter = 0.9 + 0.2 * fastrand::f64();
        let age = server.settings.max_connection_age;
        Arc::new(Self {
            link: Arc::clone(&slot.link),
            worker: slot.worker,
            peer: admitted.peer,
            local: OnceLock::new(),
            tls: admitted.transport.tls_info().map(Box::new),
            expires: age.map_or(Moment::NEVER, |age| admitted.accepted + age.mul_f64(jitter)),
            head_due: AtomicMoment::new(Moment::NEVER),
            write_blocked: AtomicBool::new(false),
            notice_due: AtomicBool::new(false),
            body_unread: AtomicBool::new(false),
            server,
        })
    }

    #[inline]
    pub(super) fn stats(&self) -> &WorkerStats {
        &self.server.stats.workers[self.worker]
    }

    /// Whether the client should take later requests to a new connection.
    #[inline]
    pub(super) fn is_retiring(&self, now: Moment) -> bool {
        now >= self.expires || self.link.order() >= Order::Reconnect
    }
}

/// Keeps a connection from counting as idle, from any task.
pub(super) struct Busy(pub(super) Arc<Connection>);

impl Busy {
    pub(super) fn new(connection: &Arc<Connection>) -> Self {
        connection.link.begin();
        Self(Arc::clone(connection))
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let link = &self.0.link;
        if link.end() {
            link.last_active.set(Moment::now());
            link.wake();
        }
    }
}
