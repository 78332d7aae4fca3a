//! A reactor's handle to its ring, and the task that drives it.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;
use std::{io, mem};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::yield_now;

use super::kernel::Kernel;
use super::proactor::Proactor;

/// How long the last bytes of a dropped stream wait for a peer that has stopped reading.
const LINGER: Duration = Duration::from_secs(30);

/// Checks that the kernel and the seccomp profile allow all that a [`Ring`] needs.
pub(crate) fn probe() -> io::Result<()> {
    Kernel::new().map(drop)
}

/// One reactor's ring. Its lock is contended only by a stream that has moved to another thread.
#[derive(Clone)]
pub(crate) struct Ring(Arc<Mutex<Proactor>>);

impl Ring {
    /// Makes a ring for the calling thread, which must be the one to drive it.
    pub(crate) fn new() -> io::Result<Self> {
        Self::with_linger(LINGER)
    }

    pub(super) fn with_linger(linger: Duration) -> io::Result<Self> {
        Ok(Self(Arc::new(Mutex::new(Proactor::new(linger)?))))
    }

    /// Submits and completes operations. The future holds no state, so it may be dropped and
    /// started again.
    pub(crate) async fn drive(&self) -> Infallible {
        let mut timer = pin!(tokio::time::sleep(Duration::ZERO));
        let completions = self.with(|proactor| proactor.shared.kernel.watch());
        let completions = completions.expect("the ring's descriptor could not join the reactor");
        let runtime = Handle::current().metrics();
        let mut yielded = false;
        poll_fn(|cx| {
            // Tasks woken by other threads, such as the callers of pool jobs, wait in tokio's
            // global queue, which is served after the local queue. Unless this task yields to them,
            // each of those tasks gets a submission of its own.
            yielded = !yielded && runtime.global_queue_depth() > 0;
            if yielded && pin!(yield_now()).poll(cx).is_pending() {
                return Poll::Pending;
            }
            // Readiness is cleared before the turn, so that a completion which misses the turn
            // wakes this task again.
            while let Poll::Ready(Ok(mut ready)) = completions.poll_read_ready(cx) {
                ready.clear_ready();
            }
            let deadline = self.with(|proactor| {
                proactor.turn();
                proactor.driver = Some(cx.waker().clone());
                proactor.deadline()
            });
            if let Some(deadline) = deadline {
                timer.as_mut().reset(deadline.into());
                if timer.as_mut().poll(cx).is_ready() {
                    cx.waker().wake_by_ref();
                }
            }
            Poll::Pending
        })
        .await
    }

    /// Takes a turn, so that the reactor does not go to sleep on work that has already arrived.
    pub(crate) fn before_park(&self) {
        self.with(Proactor::turn);
    }

    /// Runs `action` under the lock, and wakes tasks after unlocking, since a waker may run any
    /// code.
    pub(super) fn with<T>(&self, action: impl FnOnce(&mut Proactor) -> T) -> T {
        let mut proactor = self.0.lock();
        let result = action(&mut proactor);
        if !proactor.shared.woken.is_empty() {
            let mut woken = mem::take(&mut proactor.shared.woken);
            drop(proactor);
            woken.drain(..).for_each(Waker::wake);
            // The list is empty whenever the lock is free, so this only restores the list's
            // allocation.
            self.0.lock().shared.woken = woken;
        }
        result
    }
}
