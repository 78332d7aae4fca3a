//! Keeps a connection to each address of an upstream's name, and deals calls out in turn.
//!
//! Calls drive everything: an unused channel has no task and asks DNS nothing. Lookups and
//! connects run beside the calls, which wait for them only when no connection is up. So a dead
//! address costs a call nothing while any other is alive.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use super::connect::{Connector, Sender};
use crate::client::target::Target;
use crate::os::clock;

/// How long a lookup is good for while every address is connected.
const REFRESH: Duration = Duration::from_secs(5);
/// The pause between lookups, and between connects, while some address is down.
const REPAIR: Duration = Duration::from_secs(1);
/// A larger upstream is served by a subset, a different one for each channel.
const MAX_ADDRESSES: usize = 128;

pub(in crate::client) type Resolver =
    Box<dyn Fn(String, u16) -> BoxFuture<'static, io::Result<Vec<SocketAddr>>> + Send + Sync>;

pub(in crate::client) fn system_resolver() -> Resolver {
    Box::new(|host, port| {
        Box::pin(async move { Ok(tokio::net::lookup_host((host, port)).await?.collect()) })
    })
}

pub(super) struct Balancer {
    target: Target,
    resolver: Resolver,
    connector: Connector,
    order: RandomState,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    lookup: Step,
    backends: Vec<Subchannel>,
    turn: usize,
}

struct Subchannel {
    address: SocketAddr,
    connection: Option<Sender>,
    connect: Step,
}

/// A lookup or a connect: whether one is running, and how the last one ended.
#[derive(Default)]
struct Step {
    task: Option<AbortHandle>,
    ended: Option<Instant>,
    error: Option<String>,
}

impl Step {
    /// A task that finished without reporting went down with its runtime.
    fn is_running(&self) -> bool {
        self.task.as_ref().is_some_and(|task| !task.is_finished())
    }

    fn is_due(&self, now: Instant, pause: Duration) -> bool {
        !self.is_running() && self.ended.is_none_or(|ended| ended + pause < now)
    }

    fn end(&mut self, error: Option<String>) {
        *self = Self {
            task: None,
            ended: Some(clock::instant()),
            error,
        };
    }
}

impl Balancer {
    pub(super) fn new(target: Target, resolver: Resolver, connector: Connector) -> Arc<Self> {
        Arc::new(Self {
            target,
            resolver,
            connector,
            order: RandomState::new(),
            state: Mutex::default(),
            changed: Notify::new(),
        })
    }

    pub(super) fn len(&self) -> usize {
        self.state.lock().backends.len()
    }

    /// The next connection in turn, or why there is none.
    pub(super) async fn pick(self: &Arc<Self>) -> Result<Sender, String> {
        // Judging what is due by this one instant, a call tries each thing once and then fails.
        let asked = clock::instant();
        loop {
            let changed = self.changed.notified();
            if let Some(outcome) = self.try_pick(asked) {
                return outcome;
            }
            changed.await;
        }
    }

    fn try_pick(self: &Arc<Self>, asked: Instant) -> Option<Result<Sender, String>> {
        let mut state = self.state.lock();
        let State {
            lookup,
            backends,
            turn,
        } = &mut *state;
        for backend in backends.iter_mut() {
            backend
                .connection
                .take_if(|connection| connection.is_closed());
        }
        let up = backends
            .iter()
            .filter(|backend| backend.connection.is_some())
            .count();
        let (lookup_pause, connect_pause) = match up {
            0 => (Duration::ZERO, Duration::ZERO),
            _ if up < backends.len() => (REPAIR, REPAIR),
            _ => (REFRESH, REPAIR),
        };

        if lookup.is_due(asked, lookup_pause) {
            lookup.task = Some(tokio::spawn(self.clone().look_up()).abort_handle());
        }
        for backend in backends.iter_mut() {
            if backend.connection.is_none() && backend.connect.is_due(asked, connect_pause) {
                backend.connect.task =
                    Some(tokio::spawn(self.clone().connect(backend.address)).abort_handle());
            }
        }

        if up > 0 {
            *turn = (*turn + 1) % up;
            return backends
                .iter()
                .filter_map(|backend| backend.connection.as_ref())
                .nth(*turn)
                .cloned()
                .map(Ok);
        }
        let steps = || {
            backends
                .iter()
                .map(|backend| &backend.connect)
                .chain([&*lookup])
        };
        if steps().any(|step| step.is_running() && step.ended.is_none_or(|ended| ended <= asked)) {
            return None;
        }
        let error = steps().find_map(|step| step.error.clone());
        Some(Err(error.unwrap_or_else(|| {
            "it closed the connection at once".into()
        })))
    }

    /// A failed lookup keeps the addresses that are known: DNS being down says nothing of them.
    async fn look_up(self: Arc<Self>) {
        let found = (self.resolver)(self.target.host.clone(), self.target.port).await;
        let mut state = self.state.lock();
        match found {
            Ok(addresses) if addresses.is_empty() => {
                state.lookup.end(Some("its name has no address".into()))
            }
            Ok(mut addresses) => {
                addresses.sort_by_cached_key(|address| self.order.hash_one(address));
                addresses.dedup();
                addresses.truncate(MAX_ADDRESSES);
                // Calls under way on a dropped connection run to their end.
                state
                    .backends
                    .retain(|backend| addresses.contains(&backend.address));
                addresses.retain(|address| {
                    state
                        .backends
                        .iter()
                        .all(|backend| backend.address != *address)
                });
                let new = |address| Subchannel {
                    address,
                    connection: None,
                    connect: Step::default(),
                };
                state.backends.extend(addresses.into_iter().map(new));
                state.lookup.end(None);
            }
            Err(error) => state
                .lookup
                .end(Some(format!("its name does not resolve: {error}"))),
        }
        self.changed.notify_waiters();
    }

    async fn connect(self: Arc<Self>, address: SocketAddr) {
        let outcome = self.connector.connect(address).await;
        let mut state = self.state.lock();
        if let Some(backend) = state
            .backends
            .iter_mut()
            .find(|backend| backend.address == address)
        {
            backend.connect.end(
                outcome
                    .as_ref()
                    .err()
                    .map(|error| format!("cannot connect to {address}: {error}")),
            );
            backend.connection = outcome.ok();
        }
        self.changed.notify_waiters();
    }
}
