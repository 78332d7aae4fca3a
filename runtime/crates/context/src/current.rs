//! The request that a thread is working on.
//!
//! Each thread has one slot, which the watchdog can read too. Only a stall makes it do so, so the
//! slot's lock is never contended on the request path.

use std::mem;
use std::sync::Arc;

use bosun_engine::os::label::{Label, Labelled};
use bosun_engine::{Activity, CurrentRequest, RequestSummary};
use parking_lot::Mutex;

use super::RequestContext;

thread_local! {
    static SLOT: Labelled<Slot> = Labelled::new(Slot::for_this_thread());
}

/// Holds one thread's current request. Only that thread writes to it.
#[repr(align(128))] // Keeps threads off each other's cache lines.
struct Slot {
    request: Mutex<Option<Arc<RequestContext>>>,
    activity: Arc<Activity>,
}

impl Slot {
    fn for_this_thread() -> Arc<Self> {
        let slot = Arc::new(Self {
            request: Mutex::default(),
            activity: Activity::of_this_thread(),
        });
        slot.activity.find_request_in(Arc::downgrade(&slot) as _);
        slot
    }
}

impl CurrentRequest for Slot {
    /// Never waits for the lock, so a signal handler that unlocks it has nobody to wake.
    fn peek(&self) -> Option<RequestSummary> {
        let request = self.request.try_lock()?.clone()?;
        Some(RequestSummary {
            id: request.id.to_string(),
            route: request.route().map(str::to_owned),
        })
    }
}

/// A profile groups its samples by route.
impl Label for Slot {
    fn read(&self, take: &mut dyn FnMut(&str)) {
        if let Some(request) = self.request.try_lock()
            && let Some(route) = request.as_ref().and_then(|request| request.route())
        {
            take(route);
        }
    }
}

/// A request's context, held by whatever will do more work for it.
#[derive(Clone, Debug, Default)]
pub struct RequestScope(Option<Arc<RequestContext>>);

impl RequestScope {
    pub fn new(request: Arc<RequestContext>) -> Self {
        Self(Some(request))
    }

    pub fn get(&self) -> Option<&Arc<RequestContext>> {
        self.0.as_ref()
    }

    /// Makes this the thread's current request while `work` runs.
    pub fn enter<T>(&mut self, work: impl FnOnce() -> T) -> T {
        struct Restore<'a>(&'a mut RequestScope, &'a Slot);

        impl Drop for Restore<'_> {
            fn drop(&mut self) {
                self.0.swap(self.1);
            }
        }

        let _traced = self.0.as_ref().and_then(|request| request.trace.enter());
        SLOT.with(|slot| {
            slot.activity.turn();
            self.swap(slot);
            let _restore = Restore(self, slot);
            work()
        })
    }

    fn swap(&mut self, slot: &Slot) {
        mem::swap(&mut self.0, &mut slot.request.lock());
    }
}

/// The current request, to carry to another thread or task.
pub fn current() -> RequestScope {
    // Destructors of other thread-locals may log after this one is gone.
    RequestScope(
        SLOT.try_with(|slot| slot.request.lock().clone())
            .unwrap_or(None),
    )
}

pub fn with_current<T>(read: impl FnOnce(&RequestContext) -> T) -> Option<T> {
    current().0.as_deref().map(read)
}

/// Runs a future on behalf of a request.
pub async fn scope<F: Future>(mut request: RequestScope, future: F) -> F::Output {
    let mut future = std::pin::pin!(future);
    std::future::poll_fn(|cx| request.enter(|| future.as_mut().poll(cx))).await
}
