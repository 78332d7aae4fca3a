//! The addresses that one reactor uses, with its connection to each, and the choice among them.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bosun_engine::os::clock::Moment;

use super::addresses::Addresses;
use super::backend::Backend;
use crate::refreshed::{Refreshed, Versioned};

/// How many addresses a call compares. Reading more would cost more than it gains.
const CHOICES: usize = 4;
/// No address counts as slower than this many times the fastest, so each is still measured.
const MAX_SLOWNESS: f32 = 10.0;

pub(crate) struct Subset<C> {
    pub(crate) members: Vec<Member<C>>,
    pub(crate) addresses: Versioned<Addresses>,
    size: usize,
    /// Where in the addresses it begins, so that reactors cover different ones.
    offset: usize,
    random: fastrand::Rng,
}

pub(crate) struct Member<C> {
    pub(crate) backend: Arc<Backend>,
    pub(crate) connection: C,
}

/// Counts as an outstanding call on an address until it is dropped.
pub(crate) struct Lease {
    pub(crate) backend: Arc<Backend>,
    all: Arc<Addresses>,
}

impl<C: Default> Subset<C> {
    /// The `number`th subset of up to `size` addresses.
    pub(crate) fn new(source: &Refreshed<Addresses>, size: usize, number: usize) -> Self {
        let mut subset = Self {
            members: Vec::new(),
            addresses: source.snapshot(),
            size,
            offset: number * size,
            random: fastrand::Rng::new(),
        };
        subset.choose_members(Moment::now());
        subset
    }

    /// Follows the name's addresses, and replaces ejected members while there are others.
    pub(crate) fn update(&mut self, source: &Refreshed<Addresses>, now: Moment) {
        if source.is_newer_than(&self.addresses) {
            self.addresses = source.snapshot();
            self.choose_members(now);
        } else if self.addresses.value.backends.len() > self.size && self.has_ejected(now) {
            self.choose_members(now);
        }
    }

    pub(crate) fn has_ejected(&self, now: Moment) -> bool {
        self.members.iter().any(|m| m.backend.is_ejected(now))
    }

    /// Calls under way on a connection that this drops run to their end.
    fn choose_members(&mut self, now: Moment) {
        let all = &self.addresses.value.backends;
        let start = self.offset.checked_rem(all.len()).unwrap_or(0);
        let mut ring = Vec::from_iter(all[start..].iter().chain(&all[..start]));
        ring.sort_by_cached_key(|backend| backend.is_ejected(now));
        let old = self.members.drain(..);
        let mut old = HashMap::<_, _>::from_iter(old.map(|m| (m.backend.address, m.connection)));
        let member = |backend: &Arc<Backend>| Member {
            connection: old.remove(&backend.address).unwrap_or_default(),
            backend: Arc::clone(backend),
        };
        self.members = ring.into_iter().take(self.size).map(member).collect();
    }

    /// Chooses among the members that are ready. One that is ejected, or that this call has
    /// `tried`, is chosen only if there is no other.
    pub(crate) fn pick(
        &mut self,
        now: Moment,
        tried: Option<SocketAddr>,
        is_ready: impl Fn(&C) -> bool,
    ) -> Option<(&mut C, Lease)> {
        let rank = |m: &Member<C>| (m.backend.is_ejected(now), Some(m.backend.address) == tried);
        let ready = self.members.iter().enumerate();
        let ready = ready.filter(|(_, member)| is_ready(&member.connection));
        let mut best = Vec::from_iter(ready.map(|(index, member)| (rank(member), index)));
        let best_rank = best.iter().min()?.0;
        best.retain(|(rank, _)| *rank == best_rank);
        while best.len() > CHOICES {
            best.swap_remove(self.random.usize(..best.len()));
        }
        let backends = best.iter().map(|&(_, i)| &*self.members[i].backend);
        let (_, index) = best[choose(backends, self.random.f32())];

        let member = &mut self.members[index];
        member.backend.outstanding.fetch_add(1, Relaxed);
        let lease = Lease {
            backend: Arc::clone(&member.backend),
            all: Arc::clone(&self.addresses.value),
        };
        Some((&mut member.connection, lease))
    }
}

/// Draws an index with a chance of 1 / cost², where the cost is the latency times the calls that
/// would be outstanding. Always taking the cheapest would send all of a light load to one address.
fn choose<'a>(backends: impl Iterator<Item = &'a Backend> + Clone, draw: f32) -> usize {
    let fastest = backends.clone().filter_map(Backend::latency);
    let fastest = fastest.reduce(f32::min);
    let (mut sums, mut total) = ([f32::INFINITY; CHOICES], 0.0);
    for (sum, backend) in sums.iter_mut().zip(backends) {
        let slowness = backend.latency().zip(fastest).map(|(own, best)| own / best);
        let load = (backend.outstanding.load(Relaxed) + 1) as f32;
        total += (slowness.unwrap_or(1.0).min(MAX_SLOWNESS) * load).powi(-2);
        *sum = total;
    }
    sums.iter().take_while(|&&sum| sum < draw * total).count()
}

impl Lease {
    /// Whether the upstream still serves calls at another address.
    pub(crate) fn has_working_sibling(&self, now: Moment) -> bool {
        let is_sibling = |other: &&Arc<Backend>| other.address != self.backend.address;
        let mut siblings = self.all.backends.iter().filter(is_sibling);
        siblings.any(|sibling| sibling.is_working(now))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.backend.outstanding.fetch_sub(1, Relaxed);
    }
}
