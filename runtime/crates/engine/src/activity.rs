//! What a thread is doing, for the watchdog to read.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock, Weak};

thread_local! {
    static ACTIVITY: Arc<Activity> = Arc::default();
}

/// What one thread is doing. Only that thread writes these fields.
#[derive(Default)]
#[repr(align(128))] // Keeps threads off each other's cache lines.
pub struct Activity {
    request: OnceLock<Weak<dyn CurrentRequest>>,
    turns: AtomicU64,
    inline_job: AtomicBool,
}

/// Tells the watchdog which request a stalled thread is working on.
pub trait CurrentRequest: Send + Sync {
    /// Runs on the watchdog's thread, and must not wait for the stalled thread.
    fn peek(&self) -> Option<RequestSummary>;
}

/// What a stall report says about a request.
pub struct RequestSummary {
    pub id: String,
    pub route: Option<String>,
}

impl Activity {
    pub fn of_this_thread() -> Arc<Self> {
        // Destructors of other thread-locals may call this after `ACTIVITY` has been destroyed.
        ACTIVITY.try_with(Arc::clone).unwrap_or_default()
    }

    /// Says where the thread keeps its current request. Only the first call counts.
    pub fn find_request_in(&self, request: Weak<dyn CurrentRequest>) {
        let _ = self.request.set(request);
    }

    pub(crate) fn request(&self) -> Option<RequestSummary> {
        self.request.get()?.upgrade()?.peek()
    }

    /// A count of progress, which stands still only while the thread is asleep or stuck.
    pub(crate) fn turns(&self) -> u64 {
        self.turns.load(Relaxed)
    }

    /// Tells the watchdog that this thread is making progress.
    pub fn turn(&self) {
        self.turns.store(self.turns() + 1, Relaxed);
    }

    /// Whether the thread is running a business job inline, where blocking is expected.
    pub(crate) fn in_inline_job(&self) -> bool {
        self.inline_job.load(Relaxed)
    }

    /// Runs a business job on this thread. `job` must not unwind.
    pub(crate) fn run_inline<T>(job: impl FnOnce() -> T) -> T {
        let outer = ACTIVITY.with(|activity| activity.inline_job.swap(true, Relaxed));
        let value = job();
        ACTIVITY.with(|activity| activity.inline_job.store(outer, Relaxed));
        value
    }
}
