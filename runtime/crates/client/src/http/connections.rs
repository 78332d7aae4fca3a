//! One reactor's HTTP connections to an upstream: a reqwest client for each address.

use std::net::SocketAddr;
use std::sync::Arc;

use bosun_config::is_loopback;
use bosun_engine::os::clock::Moment;
use hyper_util::client::proxy::matcher::Matcher;
use parking_lot::Mutex;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, ClientBuilder, redirect};
use rustls::ClientConfig;

use super::download::Downloads;
use crate::balance::{Addresses, Lease, REFRESH, REPAIR, Subset};
use crate::limits::{CONNECT_TIMEOUT, CONNECTION_WINDOW, STREAM_WINDOW};
use crate::refreshed::{Refreshed, Versioned};
use crate::state::LocalUpstream;
use crate::target::Target;
use crate::tls::{ClientTls, RELOAD};

/// HTTP/1 needs a connection for each request under way. This many may stay idle for each address
/// that the reactor is allowed, and an upstream with fewer addresses shares them all out.
const IDLE_PER_ADDRESS: usize = 4;
/// How many addresses of each family one connect tries. They share its time limit.
const MAX_FALLBACKS: usize = 4;

pub(super) struct HttpConnections {
    pub(super) upstream: Arc<LocalUpstream>,
    pub(super) downloads: Downloads,
    /// A proxy looks the name up itself, so there is nothing to balance.
    is_proxied: bool,
    clients: Mutex<Clients>,
}

struct Clients {
    subset: Subset<Option<Client>>,
    /// For a proxy, or to report that there is no address.
    unbalanced: Option<Client>,
    /// What the clients were built with.
    tls: Versioned<ClientTls>,
    max_idle: usize,
}

pub(super) fn builder(tls: &ClientConfig) -> ClientBuilder {
    Client::builder()
        .tls_backend_preconfigured(tls.clone())
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_initial_stream_window_size(STREAM_WINDOW)
        .http2_initial_connection_window_size(CONNECTION_WINDOW)
        .redirect(redirect::Policy::none())
}

/// By `HTTP_PROXY` and its like, as reqwest reads them.
fn is_proxied(target: &Target) -> bool {
    let has_proxy = |uri| Matcher::from_system().intercept(&uri).is_some();
    !is_loopback(&target.host) && target.url.as_str().parse().is_ok_and(has_proxy)
}

impl HttpConnections {
    pub(super) fn new(upstream: Arc<LocalUpstream>) -> Self {
        Self {
            downloads: Downloads::default(),
            is_proxied: is_proxied(&upstream.shared.target),
            clients: Mutex::new(Clients {
                subset: upstream.subset(),
                unbalanced: None,
                tls: upstream.shared.tls.snapshot(),
                max_idle: 0,
            }),
            upstream,
        }
    }

    pub(super) async fn pick(
        &self,
        tried: Option<SocketAddr>,
    ) -> reqwest::Result<(Client, Option<Lease>)> {
        let (shared, now) = (&self.upstream.shared, Moment::now());
        shared.tls.try_newer_than(now - RELOAD).await;
        let picked = self.try_pick(now, tried)?;
        if self.is_proxied || picked.1.is_some() {
            return Ok(picked);
        }
        shared.addresses.newer_than(now).await;
        self.try_pick(now, tried)
    }

    fn try_pick(
        &self,
        now: Moment,
        tried: Option<SocketAddr>,
    ) -> reqwest::Result<(Client, Option<Lease>)> {
        let (shared, clients) = (&self.upstream.shared, &mut *self.clients.lock());
        if !self.is_proxied {
            clients.subset.update(&shared.addresses, now);
            let is_whole = !clients.subset.has_ejected(now);
            let age = if is_whole { REFRESH } else { REPAIR };
            shared.addresses.renew_if_before(now - age);
        }
        let addresses = clients.subset.members.len().next_power_of_two();
        let max_idle = IDLE_PER_ADDRESS * self.upstream.subset_size / addresses;
        if shared.tls.is_newer_than(&clients.tls) || max_idle != clients.max_idle {
            (clients.tls, clients.max_idle) = (shared.tls.snapshot(), max_idle);
            clients.unbalanced = None;
            (clients.subset.members.iter_mut()).for_each(|member| member.connection = None);
        }

        let picked = clients.subset.pick(now, tried, |_| !self.is_proxied);
        let (slot, lease) = match picked {
            Some((slot, lease)) => (slot, Some(lease)),
            None => (&mut clients.unbalanced, None),
        };
        if let Some(client) = slot {
            return Ok((client.clone(), lease));
        }
        let mut client = builder(&clients.tls.value).pool_max_idle_per_host(max_idle);
        if !shared.target.is_tls() {
            // reqwest copies each request in case HTTP/2 turns it away, and plain text is HTTP/1.
            client = client.retry(reqwest::retry::never());
        }
        if !self.is_proxied {
            client = client.no_proxy().dns_resolver(Preferring {
                first: lease.as_ref().map(|lease| lease.backend.address),
                addresses: Arc::clone(&shared.addresses),
            });
        }
        Ok((slot.insert(client.build()?).clone(), lease))
    }

    /// Ejects an address that took no connection. Its client is dropped, since it may now hold a
    /// connection to another.
    pub(super) fn unreachable(&self, lease: &Lease) {
        lease.backend.unreachable(Moment::now());
        let members = &mut self.clients.lock().subset.members;
        let is_it = |address| address == lease.backend.address;
        if let Some(member) = members.iter_mut().find(|m| is_it(m.backend.address)) {
            member.connection = None;
        }
    }
}

/// Has a client connect to its own address, or else to another. So a dead address fails no
/// request, even one whose body could not be sent twice.
struct Preferring {
    first: Option<SocketAddr>,
    addresses: Arc<Refreshed<Addresses>>,
}

impl Resolve for Preferring {
    fn resolve(&self, _: Name) -> Resolving {
        let (first, addresses) = (self.first, Arc::clone(&self.addresses));
        Box::pin(async move {
            let now = Moment::now();
            // After a quiet spell, the addresses may be those of pods that are long gone.
            addresses.try_newer_than(now - REPAIR).await;
            let known = addresses.snapshot().value;
            if known.backends.is_empty() {
                return Err(known.why_empty().into());
            }
            let mut order = Vec::from_iter(&known.backends);
            fastrand::shuffle(&mut order);
            order.sort_by_cached_key(|one| (Some(one.address) != first, one.is_ejected(now)));
            let mut taken = [0, 0];
            let fits = |address: &SocketAddr| {
                let taken = &mut taken[usize::from(address.is_ipv6())];
                *taken += 1;
                *taken <= MAX_FALLBACKS
            };
            let order = Vec::from_iter(order.iter().map(|one| one.address).filter(fits));
            Ok(Box::new(order.into_iter()) as Addrs)
        })
    }
}
