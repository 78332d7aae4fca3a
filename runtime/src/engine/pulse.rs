//! The signs of life that a runtime's threads give the watchdog.

use std::cell::OnceCell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::thread;

use parking_lot::Mutex;

use crate::context::Activity;
use crate::os::thread::{self as os_thread, Tid};

#[repr(align(128))] // Keeps threads off each other's cache lines.
pub(super) struct Pulse {
    pub(super) name: String,
    pub(super) tid: Tid,
    pub(super) activity: Arc<Activity>,
    parked: AtomicBool,
}

impl Pulse {
    /// Whether the thread has work in hand that ought not to block.
    pub(super) fn is_on_duty(&self) -> bool {
        !self.parked.load(Relaxed) && !self.activity.in_inline_job()
    }
}

/// The threads of one runtime. They join when first seen, since `block_in_place` gives a
/// multi-threaded runtime new ones.
#[derive(Default)]
pub(super) struct Pulses(Mutex<Vec<Weak<Pulse>>>);

impl Pulses {
    pub(super) fn parked(&self) {
        self.note(true);
    }

    pub(super) fn woke(&self) {
        self.note(false);
    }

    fn note(&self, parked: bool) {
        thread_local! {
            static PULSE: OnceCell<Arc<Pulse>> = const { OnceCell::new() };
        }
        PULSE.with(|pulse| {
            let pulse = pulse.get_or_init(|| self.join());
            pulse.activity.turn();
            pulse.parked.store(parked, Relaxed);
        });
    }

    #[cold]
    fn join(&self) -> Arc<Pulse> {
        let pulse = Arc::new(Pulse {
            name: thread::current().name().unwrap_or_default().to_owned(),
            tid: os_thread::current(),
            activity: Activity::of_this_thread(),
            parked: AtomicBool::new(false),
        });
        let mut all = self.0.lock();
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&pulse));
        pulse
    }

    pub(super) fn alive(&self) -> Vec<Arc<Pulse>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}
