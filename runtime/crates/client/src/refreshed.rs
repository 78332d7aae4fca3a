//! A value that all reactors share and that takes blocking work to renew, such as DNS records.
//!
//! Calls start the renewals, so an unused client does nothing. A renewal runs and publishes on a
//! blocking thread, so it finishes even if the reactor that started it stalls. Readers keep a copy,
//! and take the lock only when the version has changed.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, fence};
use std::time::Duration;

use bosun_engine::os::clock::{AtomicMoment, Moment};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::sync::futures::Notified;

/// How long after a renewal's start a caller that has a usable value stops waiting for it.
const RENEWAL_WAIT: Duration = Duration::from_secs(1);

/// Gives the next value, unless it is the same.
type Renew<T> = Box<dyn Fn(&T) -> Option<T> + Send + Sync>;

pub(super) struct Refreshed<T> {
    value: Mutex<Arc<T>>,
    version: AtomicU64,
    renew: Option<Renew<T>>,
    is_running: AtomicBool,
    started: AtomicMoment,
    ended: AtomicMoment,
    on_end: Notify,
}

/// A reader's copy.
pub(super) struct Versioned<T> {
    pub(super) value: Arc<T>,
    version: u64,
}

impl<T: Send + Sync + 'static> Refreshed<T> {
    /// Without `renew`, it never changes.
    pub(super) fn new(value: T, renew: Option<Renew<T>>) -> Arc<Self> {
        Arc::new(Self {
            value: Mutex::new(Arc::new(value)),
            version: AtomicU64::new(0),
            renew,
            is_running: AtomicBool::new(false),
            started: AtomicMoment::new(Moment::ZERO),
            ended: AtomicMoment::new(Moment::ZERO),
            on_end: Notify::new(),
        })
    }

    pub(super) fn snapshot(&self) -> Versioned<T> {
        Versioned {
            version: self.version.load(Acquire),
            value: Arc::clone(&self.value.lock()),
        }
    }

    pub(super) fn is_newer_than(&self, snapshot: &Versioned<T>) -> bool {
        self.version.load(Acquire) != snapshot.version
    }

    /// Starts a renewal, unless one is running or has ended since `moment`.
    pub(super) fn renew_if_before(self: &Arc<Self>, moment: Moment) {
        let is_due = self.renew.is_some() && self.ended.get() <= moment;
        if is_due && !self.is_running.load(Relaxed) && !self.is_running.swap(true, AcqRel) {
            self.started.set(Moment::now());
            let renewal = Renewal(Arc::clone(self));
            tokio::task::spawn_blocking(move || renewal.run());
        }
    }

    /// Whether a renewal is running, and none has ended since `moment`.
    pub(super) fn is_pending_since(&self, moment: Moment) -> bool {
        let is_pending = self.is_running.load(Acquire) && self.ended.get() <= moment;
        fence(Acquire);
        is_pending
    }

    /// Resolves when the next renewal ends.
    pub(super) fn renewed(&self) -> Notified<'_> {
        self.on_end.notified()
    }

    /// Waits for a value that is newer than `moment`.
    pub(super) async fn newer_than(self: &Arc<Self>, moment: Moment) {
        let renewed = self.renewed();
        self.renew_if_before(moment);
        if self.is_pending_since(moment) {
            renewed.await;
        }
    }

    /// As [`newer_than`](Self::newer_than), but leaves a slow renewal to finish alone.
    pub(super) async fn try_newer_than(self: &Arc<Self>, moment: Moment) {
        self.renew_if_before(moment);
        if self.is_pending_since(moment) {
            let limit = (self.started.get() + RENEWAL_WAIT).to_instant();
            let _ = tokio::time::timeout_at(limit.into(), self.newer_than(moment)).await;
        }
    }
}

/// Wakes those who wait even if its runtime stops before it has run.
struct Renewal<T>(Arc<Refreshed<T>>);

impl<T> Renewal<T> {
    fn run(&self) {
        let current = Arc::clone(&self.0.value.lock());
        if let Some(next) = self.0.renew.as_ref().and_then(|renew| renew(&current)) {
            *self.0.value.lock() = Arc::new(next);
            self.0.version.fetch_add(1, Release);
        }
    }
}

impl<T> Drop for Renewal<T> {
    fn drop(&mut self) {
        fence(Release);
        self.0.ended.set(Moment::now());
        self.0.is_running.store(false, Release);
        self.0.on_end.notify_waiters();
    }
}
