//! One address of an upstream: its load, its latency, and whether it is ejected.
//!
//! All reactors write to it without a lock. Two that race may lose a sample, which does no harm.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bosun_engine::os::clock::{AtomicMoment, Moment};
use crossbeam_utils::CachePadded;

/// Failures in a row that eject an address.
pub(super) const EJECT_AFTER: u32 = 5;
/// Each ejection with no success between lasts twice as long as the last.
const FIRST_EJECTION: Duration = Duration::from_secs(1);
const MAX_EJECTION: Duration = Duration::from_secs(10);
/// The first calls to a new process are slow, so only the fastest of this many counts.
const WARM_UP: u32 = 3;
/// How long a success shows that an address works.
const SUCCESS_LASTS: Duration = Duration::from_secs(10);

pub(crate) struct Backend {
    pub(crate) address: SocketAddr,
    /// Read by every call, so it is kept apart from what every call writes.
    ejected_until: CachePadded<AtomicMoment>,
    ejections: AtomicU32,
    failures: AtomicU32,
    last_success: AtomicMoment,
    pub(super) outstanding: AtomicU32,
    samples: AtomicU32,
    /// The bits of an `f32` of seconds.
    latency: AtomicU32,
}

impl Backend {
    pub(super) fn new(address: SocketAddr) -> Arc<Self> {
        Arc::new(Self {
            address,
            ejected_until: AtomicMoment::new(Moment::ZERO).into(),
            ejections: AtomicU32::new(0),
            failures: AtomicU32::new(0),
            last_success: AtomicMoment::new(Moment::ZERO),
            outstanding: AtomicU32::new(0),
            samples: AtomicU32::new(0),
            latency: f32::MAX.to_bits().into(),
        })
    }

    pub(crate) fn is_ejected(&self, now: Moment) -> bool {
        now < self.ejected_until.get()
    }

    /// Whether its last call succeeded, not long ago.
    pub(super) fn is_working(&self, now: Moment) -> bool {
        let last = self.last_success.get();
        self.failures.load(Relaxed) == 0 && last != Moment::ZERO && now < last + SUCCESS_LASTS
    }

    pub(crate) fn succeeded(&self, now: Moment) {
        self.last_success.set(now);
        if self.failures.swap(0, Relaxed) > 0 {
            self.ejections.store(0, Relaxed);
            self.ejected_until.set(Moment::ZERO);
        }
    }

    pub(crate) fn failed(&self, now: Moment) {
        if self.failures.fetch_add(1, Relaxed) >= EJECT_AFTER - 1 {
            self.eject(now);
        }
    }

    /// It took no connection.
    pub(crate) fn unreachable(&self, now: Moment) {
        self.failures.fetch_max(EJECT_AFTER, Relaxed);
        self.eject(now);
    }

    fn eject(&self, now: Moment) {
        // Calls that were under way at the ejection do not lengthen it.
        if !self.is_ejected(now) {
            let doublings = self.ejections.fetch_add(1, Relaxed).min(8);
            let length = (FIRST_EJECTION * (1 << doublings)).min(MAX_EJECTION);
            self.ejected_until.set(now + length);
        }
    }

    /// In seconds, once it is known.
    pub(super) fn latency(&self) -> Option<f32> {
        (self.samples.load(Relaxed) >= WARM_UP).then(|| f32::from_bits(self.latency.load(Relaxed)))
    }

    /// Keeps a geometric moving average, which one slow call moves little. It falls faster than it
    /// rises, because an address that seems slow gets few calls with which to prove otherwise.
    pub(crate) fn observe(&self, latency: Duration) {
        let sample = latency.as_secs_f32().max(1e-6);
        let known = f32::from_bits(self.latency.load(Relaxed));
        let is_warm = self.latency().is_some();
        let next = match is_warm {
            true => known * (sample / known).powf(if sample < known { 0.5 } else { 0.25 }),
            false => known.min(sample),
        };
        self.latency.store(next.to_bits(), Relaxed);
        if !is_warm {
            self.samples.fetch_add(1, Relaxed);
        }
    }
}
