//! Starting threads, and their affinity, priority and scheduler state.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::{io, thread};

use parking_lot::Mutex;

pub(crate) use super::sys::pin::{pinned_cpu, with_descendants};
pub use super::sys::thread::{all, be_nicer, cpu_demand, current, idle_time, name, set_cpus};
pub(crate) use super::sys::thread::{defer_wakeups, schedule};
pub(crate) use super::types::Schedule;
pub use super::types::{CpuDemand, Tid};

/// Starts a named thread. It inherits the caller's group, affinity and priority.
#[expect(clippy::disallowed_methods, reason = "this is where threads start")]
pub fn spawn<T: Send + 'static>(
    name: impl Into<String>,
    body: impl FnOnce() -> T + Send + 'static,
) -> io::Result<thread::JoinHandle<T>> {
    let group = ThreadGroup::current();
    thread::Builder::new().name(name.into()).spawn(move || {
        group.join();
        body()
    })
}

/// The threads of one service, in a process that runs several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ThreadGroup(u64);

thread_local! {
    static GROUP: Cell<ThreadGroup> = const { Cell::new(ThreadGroup(0)) };
}

impl ThreadGroup {
    pub fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Relaxed))
    }

    pub fn current() -> Self {
        GROUP.get()
    }

    /// Moves the calling thread into this group.
    pub fn join(self) {
        GROUP.set(self);
    }
}

/// A value for each service, which code finds by the thread that it runs on.
pub struct ByGroup<T>(Mutex<Vec<(ThreadGroup, Weak<T>)>>);

impl<T> ByGroup<T> {
    #[expect(clippy::new_without_default, reason = "it is always a static")]
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    /// Makes this the current group's value, for as long as the result is kept.
    pub fn insert(&self, value: T) -> Arc<T> {
        let (value, mut all) = (Arc::new(value), self.0.lock());
        all.retain(|(_, value)| value.strong_count() > 0);
        all.push((ThreadGroup::current(), Arc::downgrade(&value)));
        value
    }

    pub fn current(&self) -> Option<Arc<T>> {
        let (all, own) = (self.0.lock(), ThreadGroup::current());
        all.iter().rfind(|(group, _)| *group == own)?.1.upgrade()
    }
}
