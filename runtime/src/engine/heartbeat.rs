//! The signs of life that a runtime's threads give the watchdog.

use std::cell::OnceCell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::thread;

use parking_lot::Mutex;

use crate::context::Activity;
use crate::os::thread::{self as os_thread, Tid};

#[repr(align(128))] // Keeps threads off each other's cache lines.
pub(super) struct Heartbeat {
    pub(super) name: String,
    pub(super) tid: Tid,
    pub(super) activity: Arc<Activity>,
    parked: AtomicBool,
}

impl Heartbeat {
    /// Whether the thread has work in hand that ought not to block.
    pub(super) fn is_running_tasks(&self) -> bool {
        !self.parked.load(Relaxed) && !self.activity.in_inline_job()
    }
}

/// The threads of one runtime. They join when first seen, since `block_in_place` gives a
/// multi-threaded runtime new ones.
#[derive(Default)]
pub(super) struct Heartbeats(Mutex<Vec<Weak<Heartbeat>>>);

impl Heartbeats {
    pub(super) fn parked(&self) {
        self.note(true);
    }

    pub(super) fn woke(&self) {
        self.note(false);
    }

    fn note(&self, parked: bool) {
        thread_local! {
            static HEARTBEAT: OnceCell<Arc<Heartbeat>> = const { OnceCell::new() };
        }
        HEARTBEAT.with(|heartbeat| {
            let heartbeat = heartbeat.get_or_init(|| self.join());
            heartbeat.activity.turn();
            heartbeat.parked.store(parked, Relaxed);
        });
    }

    #[cold]
    fn join(&self) -> Arc<Heartbeat> {
        let heartbeat = Arc::new(Heartbeat {
            name: thread::current().name().unwrap_or_default().to_owned(),
            tid: os_thread::current(),
            activity: Activity::of_this_thread(),
            parked: AtomicBool::new(false),
        });
        let mut all = self.0.lock();
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&heartbeat));
        heartbeat
    }

    pub(super) fn alive(&self) -> Vec<Arc<Heartbeat>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}
