//! What a connection must pass before a worker sees it: the CIDR lists, the user's hook, and the
//! TLS handshake. All of it runs on the thread that accepted.

use std::future::poll_fn;
use std::io;
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::future::BoxFuture;
use ipnet::IpNet;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::{Certificates, CloseSignal, Driver, NetContext, QUIET, Socket, Transport};
use crate::config::Settings;
use crate::os::clock::Moment;
use crate::os::timer::PeerTimer;
use crate::stats::Limit;

/// A handshake that takes longer than this is waiting for its peer, and gives up its permit.
const HANDSHAKE_WORK: Duration = Duration::from_millis(20);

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
            transport: Transport::Plain(Socket::Unregistered(stream)),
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
    /// Bounds the hooks and handshakes at work.
    permits: Arc<Semaphore>,
    service: Arc<NetContext>,
}

impl Admission {
    pub(crate) fn new(
        settings: &Settings,
        hooks: Vec<Hook>,
        tls: Option<Arc<Certificates>>,
        service: Arc<NetContext>,
    ) -> Self {
        Self {
            allow: settings.allow.clone(),
            deny: settings.deny.clone(),
            hooks,
            tls,
            permits: Arc::new(Semaphore::new(settings.max_handshakes)),
            service,
        }
    }

    pub(super) fn lists_permit(&self, ip: IpAddr) -> bool {
        let on = |list: &[IpNet]| list.iter().any(|net| net.contains(&ip));
        !on(&self.deny) && (self.allow.is_empty() || on(&self.allow))
    }

    /// A permit for [`check`](Self::check), or `None` if that has nothing to do.
    pub(super) async fn permit(&self) -> Option<OwnedSemaphorePermit> {
        if self.tls.is_none() && self.hooks.is_empty() {
            return None;
        }
        Arc::clone(&self.permits).acquire_owned().await.ok()
    }

    /// Runs the hooks and the handshake, within the header timeout.
    pub(super) async fn check(
        &self,
        connection: Admitted,
        permit: OwnedSemaphorePermit,
    ) -> Option<Admitted> {
        let (service, peer, accepted) = (&self.service, connection.peer, connection.accepted);
        let registration = service.connections.register_handshake();
        let (mut timer, mut signalled) = (PeerTimer::default(), Moment::NEVER);
        let overdue = poll_fn(|cx| {
            let handle = &registration.handle;
            handle.register(cx.waker());
            // A client that has not finished by then must not hold up the exit, or a newcomer.
            match handle.signal() {
                CloseSignal::None | CloseSignal::Rebalance | CloseSignal::Reconnect => {}
                CloseSignal::Drain => signalled = signalled.min(Moment::now()),
                CloseSignal::Evict => return Poll::Ready(Some(Limit::MaxConnections)),
                CloseSignal::Abort => return Poll::Ready(Some(Limit::DrainTimeout)),
            }
            let due = accepted + service.timeouts.header;
            let limit = (due < signalled + QUIET).then_some(Limit::HeaderTimeout);
            timer.poll(cx, due.min(signalled + QUIET)).map(|()| limit)
        });

        let (counts, mut is_allowed) = (&service.stats.accept, false);
        let work = async {
            for hook in &self.hooks {
                hook(peer).await.then_some(())?;
            }
            is_allowed = true;
            self.secure(connection, permit).await
        };
        let admitted = tokio::select! {
            biased;
            admitted = work => admitted,
            limit = overdue => {
                limit.inspect(|&limit| service.report(limit, peer));
                None
            }
        };
        match (&admitted, is_allowed, &self.tls) {
            (_, false, _) => counts.denied.increment(),
            (_, true, None) => {}
            (Some(_), true, Some(_)) => counts.handshakes.increment(),
            (None, true, Some(_)) => counts.handshakes_failed.increment(),
        }
        admitted
    }

    async fn secure(
        &self,
        mut admitted: Admitted,
        permit: OwnedSemaphorePermit,
    ) -> Option<Admitted> {
        admitted.transport = match (&self.tls, admitted.transport) {
            (Some(tls), Transport::Plain(socket)) => {
                let mut handshake = pin!(handshake(tls, socket));
                let prompt = timeout(HANDSHAKE_WORK, &mut handshake).await;
                drop(permit);
                let result = match prompt {
                    Ok(result) => result,
                    Err(_) => handshake.await,
                };
                let peer = admitted.peer;
                let log = |error: &_| tracing::debug!(%peer, %error, "TLS handshake failed");
                result.inspect_err(log).ok()?
            }
            (_, transport) => transport,
        };
        Some(admitted)
    }
}

async fn handshake(tls: &Certificates, mut socket: Socket) -> io::Result<Transport> {
    socket.attach(&Driver::Epoll)?;
    let mut stream = tls.acceptor().accept(socket).await?;
    stream.get_mut().0.detach()?;
    Ok(Transport::Tls(Box::new(stream)))
}
