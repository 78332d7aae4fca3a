//! What a connection must pass before a worker sees it: the PROXY header, the CIDR lists, the
//! user's hook, and the TLS handshake. All these checks run on the thread that accepted the
//! connection.

use std::future::poll_fn;
use std::io;
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bosun_config::Settings;
use futures_util::future::BoxFuture;
use ipnet::IpNet;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::{CloseSignal, Driver, NetContext, QUIET, Socket, TlsServer, Transport, proxy};
use crate::os::clock::Moment;
use crate::os::timer::PeerTimer;
use crate::stats::Limit;

/// A handshake that takes longer than this is waiting for its peer, and gives up its permit.
const HANDSHAKE_WORK: Duration = Duration::from_millis(20);

pub type Hook = Box<dyn Fn(SocketAddr) -> BoxFuture<'static, bool> + Send + Sync>;

/// A connection on its way to a worker.
pub(crate) struct Admitted {
    /// Not yet registered with any runtime.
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

/// Who may connect, on any listener.
pub struct AdmissionRules {
    allow: Vec<IpNet>,
    deny: Vec<IpNet>,
    proxies: Vec<IpNet>,
    hooks: Vec<Hook>,
    /// Bounds how many hooks and handshakes run at once.
    permits: Arc<Semaphore>,
}

impl AdmissionRules {
    pub fn new(settings: &Settings, hooks: Vec<Hook>) -> Arc<Self> {
        Arc::new(Self {
            allow: settings.allow.clone(),
            deny: settings.deny.clone(),
            proxies: settings.proxy_protocol.clone(),
            hooks,
            permits: Arc::new(Semaphore::new(settings.max_handshakes)),
        })
    }

    fn is_proxy(&self, ip: IpAddr) -> bool {
        contains(&self.proxies, ip)
    }

    fn lists_permit(&self, ip: IpAddr) -> bool {
        !contains(&self.deny, ip) && (self.allow.is_empty() || contains(&self.allow, ip))
    }
}

fn contains(networks: &[IpNet], ip: IpAddr) -> bool {
    networks.iter().any(|network| network.contains(&ip))
}

/// The checks for one listener's connections.
pub struct Admission {
    pub rules: Arc<AdmissionRules>,
    pub tls: Option<TlsServer>,
    pub net: Arc<NetContext>,
}

/// How far a connection's checks have come, which decides the counter for a failure.
enum Stage {
    ProxyHeader,
    Rules,
    Handshake,
}

impl Admission {
    /// Whether the CIDR lists refuse this TCP peer. For a load balancer, the lists apply later, to
    /// the client in its PROXY header.
    pub(super) fn refuses(&self, ip: IpAddr) -> bool {
        !self.rules.is_proxy(ip) && !self.rules.lists_permit(ip)
    }

    /// A permit for [`check`](Self::check), or `None` if the connection needs no further checks.
    pub(super) async fn permit(&self, ip: IpAddr) -> Option<OwnedSemaphorePermit> {
        let rules = &self.rules;
        if self.tls.is_none() && rules.hooks.is_empty() && !rules.is_proxy(ip) {
            return None;
        }
        Arc::clone(&rules.permits).acquire_owned().await.ok()
    }

    /// Runs every check, within the header timeout.
    pub(super) async fn check(
        &self,
        stream: TcpStream,
        peer: SocketAddr,
        permit: OwnedSemaphorePermit,
    ) -> Option<Admitted> {
        let (net, accepted) = (&self.net, Moment::now());
        let registration = net.connections.register_handshake();
        let (mut timer, mut signalled) = (PeerTimer::default(), Moment::NEVER);
        let overdue = poll_fn(|cx| {
            let handle = &registration.handle;
            handle.register(cx.waker());
            // A client that is still being checked must not hold up the exit, or keep a new client
            // out.
            match handle.signal() {
                CloseSignal::None | CloseSignal::Rebalance | CloseSignal::Reconnect => {}
                CloseSignal::Drain => signalled = signalled.min(Moment::now()),
                CloseSignal::Evict => return Poll::Ready(Some(Limit::MaxConnections)),
                CloseSignal::Abort => return Poll::Ready(Some(Limit::DrainTimeout)),
            }
            let due = accepted + net.timeouts.header;
            let limit = (due < signalled + QUIET).then_some(Limit::HeaderTimeout);
            timer.poll(cx, due.min(signalled + QUIET)).map(|()| limit)
        });

        let mut stage = Stage::ProxyHeader;
        let work = async {
            let (stream, peer, permit) = match self.rules.is_proxy(peer.ip()) {
                false => (stream, peer, permit),
                true => {
                    drop(permit);
                    let (stream, client) = self.unwrap_proxied(stream, peer).await?;
                    let permits = Arc::clone(&self.rules.permits);
                    (stream, client, permits.acquire_owned().await.ok()?)
                }
            };
            stage = Stage::Rules;
            self.rules.lists_permit(peer.ip()).then_some(())?;
            for hook in &self.rules.hooks {
                hook(peer).await.then_some(())?;
            }
            stage = Stage::Handshake;
            let transport = self.secure(stream, permit).await;
            let log = |error: &_| tracing::debug!(%peer, %error, "TLS handshake failed");
            Some(Admitted {
                transport: transport.inspect_err(log).ok()?,
                peer,
                accepted,
            })
        };
        let admitted = tokio::select! {
            biased;
            admitted = work => admitted,
            limit = overdue => {
                limit.inspect(|&limit| net.report(limit, peer));
                None
            }
        };
        match (stage, &self.tls, &admitted) {
            (Stage::Rules, ..) => net.listener().denied.increment(),
            (Stage::ProxyHeader, ..) | (Stage::Handshake, None, _) => {}
            (Stage::Handshake, _, Some(_)) => net.stats.accept.handshakes.increment(),
            (Stage::Handshake, _, None) => net.stats.accept.handshakes_failed.increment(),
        }
        admitted
    }

    /// Reads the PROXY header from `stream`, and returns the client that the header names.
    async fn unwrap_proxied(
        &self,
        stream: TcpStream,
        proxy: SocketAddr,
    ) -> Option<(TcpStream, SocketAddr)> {
        let mut stream = tokio::net::TcpStream::from_std(stream).ok()?;
        match proxy::read_client(&mut stream).await {
            Ok(client) => Some((stream.into_std().ok()?, client.unwrap_or(proxy))),
            Err(error) => {
                // A TCP health check connects and closes at once, which is not an error.
                if error.kind() == io::ErrorKind::InvalidData {
                    self.net.report(Limit::ProxyHeader, proxy);
                }
                None
            }
        }
    }

    async fn secure(
        &self,
        stream: TcpStream,
        permit: OwnedSemaphorePermit,
    ) -> io::Result<Transport> {
        let socket = Socket::Unregistered(stream);
        let Some(tls) = &self.tls else {
            return Ok(Transport::Plain(socket));
        };
        let mut handshake = pin!(handshake(tls, socket));
        let prompt = timeout(HANDSHAKE_WORK, &mut handshake).await;
        drop(permit);
        match prompt {
            Ok(result) => result,
            Err(_) => handshake.await,
        }
    }
}

async fn handshake(tls: &TlsServer, mut socket: Socket) -> io::Result<Transport> {
    socket.attach(&Driver::Epoll)?;
    let mut stream = tls.accept(socket).await?;
    stream.socket_mut().detach()?;
    Ok(Transport::Tls(stream))
}
