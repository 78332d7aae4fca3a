//! Waiting for events. Every wait has a limit, so a hang fails its test and names the line.

use std::{
    panic::Location,
    sync::{Arc, Condvar, Mutex},
    time::Duration,
};

use tokio::{sync::watch, time};

/// Longer than anything takes on a loaded machine.
pub(super) const WAIT_LIMIT: Duration = Duration::from_secs(40);

pub(crate) const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Awaits `event`, and panics if it does not come.
#[track_caller]
pub(crate) fn soon<F: IntoFuture>(event: F) -> impl Future<Output = F::Output> {
    let caller = Location::caller();
    async move {
        let outcome = time::timeout(WAIT_LIMIT, event).await;
        outcome.unwrap_or_else(|_| panic!("gave up waiting at {caller}"))
    }
}

/// Asks until `holds` says yes, for a state that announces itself in no other way.
#[track_caller]
pub(crate) fn eventually(mut holds: impl AsyncFnMut() -> bool) -> impl Future<Output = ()> {
    soon(async move {
        while !holds().await {
            time::sleep(ms(25)).await;
        }
    })
}

/// Counts events on any thread, for a test to await.
#[derive(Clone, Default)]
pub(crate) struct Counter(watch::Sender<usize>);

impl Counter {
    pub(crate) fn add(&self) {
        self.0.send_modify(|count| *count += 1);
    }

    pub(crate) fn count(&self) -> usize {
        *self.0.borrow()
    }

    #[track_caller]
    pub(crate) fn reached(&self, count: usize) -> impl Future<Output = ()> + use<> {
        let mut counts = self.0.subscribe();
        soon(async move { drop(counts.wait_for(|now| *now >= count).await.unwrap()) })
    }

    /// A guard that adds one when it is dropped.
    pub(crate) fn on_drop(&self) -> impl Send + Sync + use<> {
        struct Guard(Counter);
        impl Drop for Guard {
            fn drop(&mut self) {
                self.0.add();
            }
        }
        Guard(self.clone())
    }
}

/// Holds handlers or jobs until the test opens it.
#[derive(Clone, Default)]
pub(crate) struct Gate {
    pub(crate) entered: Counter,
    opened: Counter,
    latch: Arc<(Mutex<bool>, Condvar)>,
}

impl Gate {
    /// Waits at the gate, as a handler does.
    pub(crate) async fn pass(&self) {
        self.entered.add();
        self.opened.reached(1).await;
    }

    /// Blocks at the gate, as a job does.
    pub(crate) fn block(&self) {
        self.entered.add();
        let (open, changed) = &*self.latch;
        drop(changed.wait_timeout_while(open.lock().unwrap(), WAIT_LIMIT, |open| !*open));
    }

    pub(crate) fn open(&self) {
        self.opened.add();
        *self.latch.0.lock().unwrap() = true;
        self.latch.1.notify_all();
    }
}
