//! The progress that a runtime's threads report to the watchdog.

use std::cell::OnceCell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Weak};
use std::thread;

use parking_lot::Mutex;

use crate::activity::Activity;
use crate::os::thread::{self as os_thread, Tid};

#[repr(align(128))] // Keeps threads off each other's cache lines.
pub(super) struct Heartbeat {
    pub(super) tid: Tid,
    pub(super) activity: Arc<Activity>,
    parked: AtomicBool,
    /// In a shared runtime, tokio's index of the worker that this thread last ran.
    index: AtomicUsize,
}

const NO_INDEX: usize = usize::MAX;

thread_local! {
    static HEARTBEAT: OnceCell<Arc<Heartbeat>> = const { OnceCell::new() };
}

impl Heartbeat {
    /// Whether the thread is running tasks, which must not block.
    pub(super) fn is_running_tasks(&self) -> bool {
        !self.parked.load(Relaxed) && !self.activity.in_inline_job()
    }
}

/// The threads of one runtime. A thread is added when it first parks or wakes, since
/// `block_in_place` gives a multi-threaded runtime new threads.
#[derive(Default)]
pub(super) struct Heartbeats {
    all: Mutex<Vec<Weak<Heartbeat>>>,
    /// Each worker's number, by tokio's index. The number comes from the thread's name, and differs
    /// from the index because tokio's threads take their indices in whatever order they start.
    numbers: Mutex<Vec<usize>>,
}

impl Heartbeats {
    pub(super) fn shared(workers: usize) -> Self {
        Self {
            all: Mutex::default(),
            numbers: Mutex::new((0..workers).collect()),
        }
    }

    /// The number of the worker that has this index in tokio's metrics.
    pub(super) fn number(&self, index: usize) -> usize {
        self.numbers.lock().get(index).copied().unwrap_or(index)
    }

    /// The number of the worker that a thread of a shared runtime runs. `None` until the thread has
    /// parked.
    pub(super) fn worker_of(&self, heartbeat: &Heartbeat) -> Option<usize> {
        let index = heartbeat.index.load(Relaxed);
        (index != NO_INDEX).then(|| self.number(index))
    }

    /// Notes which worker of a shared runtime this thread runs. Call it after [`Self::parked`].
    pub(super) fn identify(&self) {
        let Some(index) = tokio::runtime::worker_index() else {
            return;
        };
        let before = HEARTBEAT.with(|own| own.get().map(|own| own.index.swap(index, Relaxed)));
        if before == Some(NO_INDEX)
            && let Some(name) = thread::current().name()
            && let Some(Ok(number)) = name.strip_prefix("worker-").map(str::parse::<usize>)
        {
            let mut numbers = self.numbers.lock();
            let holder = numbers.iter().position(|held| *held == number);
            numbers.swap(index, holder.unwrap_or(index));
        }
    }

    pub(super) fn parked(&self) {
        self.note(true);
    }

    pub(super) fn woke(&self) {
        self.note(false);
    }

    fn note(&self, parked: bool) {
        HEARTBEAT.with(|heartbeat| {
            let heartbeat = heartbeat.get_or_init(|| self.join());
            heartbeat.activity.turn();
            heartbeat.parked.store(parked, Relaxed);
        });
    }

    #[cold]
    fn join(&self) -> Arc<Heartbeat> {
        let heartbeat = Arc::new(Heartbeat {
            tid: os_thread::current(),
            activity: Activity::of_this_thread(),
            parked: AtomicBool::new(false),
            index: AtomicUsize::new(NO_INDEX),
        });
        let mut all = self.all.lock();
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&heartbeat));
        heartbeat
    }

    pub(super) fn alive(&self) -> Vec<Arc<Heartbeat>> {
        self.all.lock().iter().filter_map(Weak::upgrade).collect()
    }
}
