//! One reactor's gRPC connections to an upstream.
//!
//! Lookups and connects run beside the calls, which wait for them only when no connection is up.
//! So a dead address costs a call nothing while any other is alive.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bosun_engine::os::clock::Moment;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::connect::GrpcConnection;
use crate::balance::{Backend, Lease, Member, REFRESH, REPAIR, Subset};
use crate::limits::CONNECT_TIMEOUT;
use crate::refreshed::Versioned;
use crate::state::LocalUpstream;
use crate::tls::{ClientTls, RELOAD};

/// A call with no deadline gives up after this, however many addresses are left to try.
const MAX_WAIT: Duration = CONNECT_TIMEOUT.saturating_mul(4);

pub(super) struct Balancer {
    pub(super) upstream: Arc<LocalUpstream>,
    subchannels: Mutex<Subchannels>,
    connect_ended: Notify,
}

struct Subchannels {
    subset: Subset<Subchannel>,
    /// What the connections were opened with.
    tls: Versioned<ClientTls>,
}

#[derive(Default)]
struct Subchannel {
    connection: Option<GrpcConnection>,
    is_connecting: bool,
    /// When the last connect ended, and why it failed.
    last_connect: Option<(Moment, Option<String>)>,
}

impl Subchannel {
    fn has_tried_since(&self, moment: Moment) -> bool {
        (self.last_connect.as_ref()).is_some_and(|(ended, _)| *ended >= moment)
    }
}

/// A connection, or why there is none.
type Picked = Result<(GrpcConnection, Lease), String>;

impl Balancer {
    pub(super) fn new(upstream: Arc<LocalUpstream>) -> Self {
        Self {
            subchannels: Mutex::new(Subchannels {
                subset: upstream.subset(),
                tls: upstream.shared.tls.snapshot(),
            }),
            connect_ended: Notify::new(),
            upstream,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.subchannels.lock().subset.members.len()
    }

    pub(super) async fn pick(self: &Arc<Self>, tried: Option<SocketAddr>) -> Picked {
        // Judging what is due by this one moment, a call tries each thing once and then fails.
        let (shared, asked) = (&self.upstream.shared, Moment::now());
        shared.tls.try_newer_than(asked - RELOAD).await;
        if let Some(picked) = self.try_pick(asked, tried) {
            return picked;
        }
        let wait = async {
            loop {
                let connected = self.connect_ended.notified();
                let looked_up = shared.addresses.renewed();
                if let Some(picked) = self.try_pick(asked, tried) {
                    return picked;
                }
                tokio::select! {
                    () = connected => {}
                    () = looked_up => {}
                }
            }
        };
        // Boxed, or every call's future would have room for it.
        let picked = Box::pin(tokio::time::timeout(MAX_WAIT, wait)).await;
        picked.unwrap_or_else(|_| Err(format!("no connection was made in {MAX_WAIT:?}")))
    }

    fn try_pick(self: &Arc<Self>, asked: Moment, tried: Option<SocketAddr>) -> Option<Picked> {
        let (shared, now) = (&self.upstream.shared, Moment::now());
        let Subchannels { subset, tls } = &mut *self.subchannels.lock();
        subset.update(&shared.addresses, now);
        let is_outdated = shared.tls.is_newer_than(tls);
        if is_outdated {
            *tls = shared.tls.snapshot();
        }
        let mut up = 0;
        for Member { connection, .. } in &mut subset.members {
            (connection.connection).take_if(|open| is_outdated || open.is_closed());
            up += usize::from(connection.connection.is_some());
        }

        shared.addresses.renew_if_before(match up {
            0 => asked,
            _ if up < subset.members.len() || subset.has_ejected(now) => now - REPAIR,
            _ => now - REFRESH,
        });
        for member in &mut subset.members {
            let subchannel = &mut member.connection;
            if subchannel.connection.is_some() || subchannel.is_connecting {
                continue;
            }
            let is_due = match up {
                0 => !subchannel.has_tried_since(asked),
                _ => !subchannel.has_tried_since(now - REPAIR) && !member.backend.is_ejected(now),
            };
            if is_due {
                subchannel.is_connecting = true;
                let (backend, tls) = (Arc::clone(&member.backend), Arc::clone(&*tls.value));
                tokio::spawn(Arc::clone(self).connect(backend, tls));
            }
        }

        if let Some((picked, lease)) = subset.pick(now, tried, |one| one.connection.is_some()) {
            return picked.connection.clone().map(|open| Ok((open, lease)));
        }
        let subchannels = || subset.members.iter().map(|member| &member.connection);
        if subchannels().any(|one| one.is_connecting && !one.has_tried_since(asked))
            || shared.addresses.is_pending_since(asked)
            || shared.addresses.is_newer_than(&subset.addresses)
        {
            return None;
        }
        let error = subchannels().find_map(|one| one.last_connect.clone()?.1);
        Some(Err(match error {
            Some(error) => error,
            None if subset.members.is_empty() => subset.addresses.value.why_empty(),
            None => "it closed the connection at once".into(),
        }))
    }

    async fn connect(self: Arc<Self>, backend: Arc<Backend>, tls: ClientTls) {
        let address = backend.address;
        let outcome = GrpcConnection::open(&self.upstream.shared.target, address, tls).await;
        let (now, error) = (Moment::now(), outcome.as_ref().err());
        let error = error.map(|error| format!("cannot connect to {address}: {error}"));
        if error.is_some() {
            backend.unreachable(now);
        }
        let members = &mut self.subchannels.lock().subset.members;
        if let Some(member) = members.iter_mut().find(|m| m.backend.address == address) {
            member.connection = Subchannel {
                connection: outcome.ok(),
                is_connecting: false,
                last_connect: Some((now, error)),
            };
        }
        self.connect_ended.notify_waiters();
    }
}
