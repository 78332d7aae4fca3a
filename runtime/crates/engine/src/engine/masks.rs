//! Frees threads that inherited a pinned reactor's one CPU.
//!
//! A handler that calls `thread::spawn`, or is the first to use rayon, starts threads that would
//! all crowd onto that reactor's core. No hook sees them start, so the main thread looks for them.
//! A thread that chose its own CPU is left alone.

use std::collections::HashSet;
use std::time::Duration;

use crate::os::thread::{self, Tid};

pub(super) async fn restore(mask: Vec<usize>, reactors: Vec<Tid>) {
    const EVERY: Duration = Duration::from_millis(500);
    if reactors.is_empty() || mask.len() == 1 {
        return;
    }
    // Each thread is looked at once, so one that was freed can pin itself anywhere.
    let mut seen: HashSet<Tid> = reactors.into_iter().collect();
    loop {
        tokio::time::sleep(EVERY).await;
        let Ok(all) = thread::all() else { continue };
        for &tid in all.iter().filter(|tid| !seen.contains(tid)) {
            if thread::has_inherited_pin(tid) {
                let _ = thread::set_cpus(tid, &mask); // It may have ended.
            }
        }
        seen = all.into_iter().collect();
    }
}
