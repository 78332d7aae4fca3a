//! One value for each tokio runtime. A socket is driven by the runtime that opened it, so a
//! reactor that used another's connection would stall whenever that one did.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use thread_local::ThreadLocal;
use tokio::runtime::{Handle, Id};
use tokio::sync::oneshot;

pub(super) struct PerRuntime<T: Send + Sync> {
    /// Spares a thread the lock after its first call.
    cache: ThreadLocal<LastUsed<T>>,
    entries: Mutex<Vec<RuntimeEntry<T>>>,
}

type LastUsed<T> = RefCell<Option<(Id, Weak<T>)>>;

struct RuntimeEntry<T> {
    runtime: Id,
    value: Arc<T>,
    /// A task of the runtime holds the receiver, so this closes when the runtime stops.
    alive: oneshot::Sender<()>,
}

impl<T: Send + Sync> PerRuntime<T> {
    pub(super) fn new() -> Self {
        Self {
            cache: ThreadLocal::new(),
            entries: Mutex::default(),
        }
    }

    /// The current runtime's value.
    pub(super) fn get(&self, make: impl FnOnce() -> T) -> Arc<T> {
        let runtime = Handle::current().id();
        let cache = self.cache.get_or_default();
        if let Some((cached, value)) = &*cache.borrow()
            && *cached == runtime
            && let Some(value) = value.upgrade()
        {
            return value;
        }

        let mut entries = self.entries.lock();
        entries.retain(|entry| !entry.alive.is_closed());
        let value = match entries.iter().find(|entry| entry.runtime == runtime) {
            Some(entry) => Arc::clone(&entry.value),
            None => {
                let (value, (alive, dropped)) = (Arc::new(make()), oneshot::channel());
                tokio::spawn(dropped);
                entries.push(RuntimeEntry {
                    runtime,
                    value: Arc::clone(&value),
                    alive,
                });
                value
            }
        };
        cache.replace(Some((runtime, Arc::downgrade(&value))));
        value
    }
}
