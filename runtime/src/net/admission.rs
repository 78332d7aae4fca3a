//! What a connection must pass before a worker sees it: the CIDR lists, the user's hook, and the
//! TLS handshake. All of it runs on the thread that accepted.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use ipnet::IpNet;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout_at;

use super::socket::Socket;
use super::{Certificates, Driver, Transport};
use crate::config::Settings;
use crate::os::clock::Moment;
use crate::stats::Stats;

pub(crate) type Hook = Box<dyn Fn(SocketAddr) -> BoxFuture<'static, bool> + Send + Sync>;

/// A connection on its way to a worker.
pub(crate) struct Admitted {
    /// Registered with no runtime.
    pub(crate) transport: Transport,
    pub(crate) peer: SocketAddr,
    pub(crate) accepted: Moment,
}

impl Admitted {
    pub(super) fn plain(stream: TcpStream, peer: SocketAddr) -> Self {
        Self {
            transport: Transport::Plain(Socket::Loose(stream)),
            peer,
            accepted: Moment::now(),
        }
    }
}

pub(crate) struct Admission {
    allow: Vec<IpNet>,
    deny: Vec<IpNet>,
    hooks: Vec<Hook>,
    tls: Option<Arc<Certificates>>,
    /// Bounds the hooks and handshakes under way.
    turns: Arc<Semaphore>,
    timeout: Duration,
    stats: Arc<Stats>,
}

impl Admission {
    pub(crate) fn new(
        settings: &Settings,
        hooks: Vec<Hook>,
        tls: Option<Arc<Certificates>>,
        stats: Arc<Stats>,
    ) -> Self {
        Self {
            allow: settings.allow.clone(),
            deny: settings.deny.clone(),
            hooks,
            tls,
            turns: Arc::new(Semaphore::new(settings.max_handshakes)),
            timeout: settings.header_timeout,
            stats,
        }
    }

    pub(super) fn lists_permit(&self, ip: IpAddr) -> bool {
        let on = |list: &[IpNet]| list.iter().any(|net| net.contains(&ip));
        !on(&self.deny) && (self.allow.is_empty() || on(&self.allow))
    }

    /// Whether [`vet`](Self::vet) has anything to do.
    pub(super) fn takes_time(&self) -> bool {
        self.tls.is_some() || !self.hooks.is_empty()
    }

    pub(super) async fn turn(&self) -> OwnedSemaphorePermit {
        let turn = Arc::clone(&self.turns).acquire_owned().await;
        turn.expect("the semaphore is never closed")
    }

    /// Runs the hooks and the handshake, within the header timeout.
    pub(super) async fn vet(&self, mut connection: Admitted) -> Option<Admitted> {
        let (peer, counts) = (connection.peer, &self.stats.accept);
        let deadline = (connection.accepted + self.timeout).to_instant().into();
        for hook in &self.hooks {
            if timeout_at(deadline, hook(peer)).await != Ok(true) {
                counts.denied.increment();
                return None;
            }
        }
        connection.transport = match (&self.tls, connection.transport) {
            (Some(tls), Transport::Plain(socket)) => timeout_at(deadline, handshake(tls, socket))
                .await
                .unwrap_or_else(|elapsed| Err(elapsed.into()))
                .inspect(|_| counts.handshakes.increment())
                .inspect_err(|error| {
                    counts.handshakes_failed.increment();
                    tracing::debug!(%peer, %error, "TLS handshake failed");
                })
                .ok()?,
            (_, transport) => transport,
        };
        Some(connection)
    }
}

async fn handshake(tls: &Certificates, mut socket: Socket) -> io::Result<Transport> {
    socket.attach(&Driver::Epoll)?;
    let mut stream = tls.acceptor().accept(socket).await?;
    stream.get_mut().0.detach()?;
    Ok(Transport::Tls(Box::new(stream)))
}
