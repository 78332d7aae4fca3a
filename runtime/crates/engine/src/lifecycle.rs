//! A service's phase and health. Any thread may read or await them.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::watch;

/// Where a service is in its life. A service never returns to an earlier phase.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// The set-up is running. Clients wait in the listen queue.
    #[default]
    Starting,
    Serving,
    /// The service has been told to stop, and goes on serving while load balancers withdraw it.
    Unready,
    /// The listeners are closed, and the work in flight is finishing.
    Draining,
    /// The work has finished or has been cancelled. Shutdown hooks run.
    Stopping,
}

#[derive(Debug, Default)]
struct Health {
    phase: Phase,
    /// The names of all readiness checks.
    checks: BTreeSet<String>,
    /// The names of the checks that fail.
    failing: BTreeSet<String>,
    /// Faults that call for a restart, each as a sentence.
    fatal: BTreeSet<String>,
}

impl Health {
    fn is_ready(&self) -> bool {
        self.phase == Phase::Serving && self.failing.is_empty()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Lifecycle(Arc<watch::Sender<Health>>);

impl Lifecycle {
    pub fn drain(&self) -> Drain {
        Drain(self.clone())
    }

    pub fn phase(&self) -> Phase {
        self.0.borrow().phase
    }

    pub fn advance(&self, phase: Phase) {
        self.0
            .send_modify(|health| health.phase = health.phase.max(phase));
    }

    pub fn reached(&self, phase: Phase) -> impl Future<Output = ()> + Send + use<> {
        self.until(move |health| health.phase >= phase)
    }

    /// Resolves once the service's readiness differs from `ready`.
    pub fn readiness_leaves(&self, ready: bool) -> impl Future<Output = ()> + Send + use<> {
        self.until(move |health| health.is_ready() != ready)
    }

    fn until<F>(&self, condition: F) -> impl Future<Output = ()> + Send + use<F>
    where
        F: Fn(&Health) -> bool + Send,
    {
        let sender = Arc::clone(&self.0);
        // The future holds the sender, so the channel cannot close.
        async move { drop(sender.subscribe().wait_for(condition).await) }
    }

    /// Fails with the reason if the service should get no traffic.
    pub fn readiness(&self) -> Result<(), String> {
        let health = self.0.borrow();
        match health.phase {
            _ if health.is_ready() => Ok(()),
            Phase::Starting => Err("starting".into()),
            Phase::Serving => Err(format!("failing checks: {}", list(&health.failing))),
            _ => Err("shutting down".into()),
        }
    }

    /// Fails with the reason if the service should be restarted.
    pub fn liveness(&self) -> Result<(), String> {
        let fatal = &self.0.borrow().fatal;
        if fatal.is_empty() {
            Ok(())
        } else {
            Err(list(fatal))
        }
    }

    /// Adds a readiness check that passes. A name that is taken gets a number, as in `postgres #2`.
    pub fn add_check(&self, wanted: &str) -> ReadinessCheck {
        let mut name = wanted.to_owned();
        self.0.send_modify(|health| {
            let mut number = 1;
            while !health.checks.insert(name.clone()) {
                number += 1;
                name = format!("{wanted} #{number}");
            }
        });
        let lifecycle = self.clone();
        ReadinessCheck { name, lifecycle }
    }

    /// Raises or withdraws a fault that fails liveness. Returns whether that changed anything.
    pub(crate) fn set_fatal(&self, fault: &str, present: bool) -> bool {
        self.0
            .send_if_modified(|health| toggle(&mut health.fatal, fault, present))
    }
}

/// One condition of readiness. No other check can clear its failure.
pub struct ReadinessCheck {
    pub name: String,
    lifecycle: Lifecycle,
}

impl ReadinessCheck {
    /// Records a result. Returns whether it differs from the previous result.
    pub fn set_failing(&self, failing: bool) -> bool {
        (self.lifecycle.0)
            .send_if_modified(|health| toggle(&mut health.failing, &self.name, failing))
    }
}

fn toggle(set: &mut BTreeSet<String>, item: &str, present: bool) -> bool {
    if present {
        set.insert(item.to_owned())
    } else {
        set.remove(item)
    }
}

fn list(items: &BTreeSet<String>) -> String {
    Vec::from_iter(items.iter().map(String::as_str)).join(", ")
}

/// Tells streams and background tasks that the service is shutting down.
///
/// Work that would otherwise never end should end when the drain starts. What is still running
/// after `BOSUN_DRAIN_TIMEOUT` is cut.
///
/// A shutdown has three steps, because a service that closed its port at the signal would fail the
/// requests that load balancers still send:
///
/// | When | What should happen | How to know |
/// | --- | --- | --- |
/// | At SIGTERM | Stop fetching work, as consumers do | [`requested`](Self::requested) |
/// | Half-way through `BOSUN_DRAIN_DELAY` | Ask open connections to reconnect | `tcp::Connection::is_draining`; Bosun does it for HTTP and gRPC |
/// | After `BOSUN_DRAIN_DELAY`, when the ports close | End streams and tasks | [`started`](Self::started) |
///
/// ```
/// use futures_util::{Stream, StreamExt};
///
/// fn until_shutdown(events: impl Stream, drain: &bosun::Drain) -> impl Stream {
///     events.take_until(drain.started())
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Drain(Lifecycle);

impl Drain {
    /// Resolves when the service is told to stop. Requests still arrive until the drain starts.
    pub fn requested(&self) -> impl Future<Output = ()> + Send + use<> {
        self.0.reached(Phase::Unready)
    }

    /// Resolves when the service has stopped accepting connections.
    pub fn started(&self) -> impl Future<Output = ()> + Send + use<> {
        self.0.reached(Phase::Draining)
    }

    /// Whether the drain has started.
    pub fn is_started(&self) -> bool {
        self.0.phase() >= Phase::Draining
    }
}
