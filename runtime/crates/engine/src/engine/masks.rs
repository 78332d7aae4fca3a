//! Gives the whole affinity mask to threads and processes that inherited a pinned reactor's CPU.
//!
//! A handler that calls `thread::spawn`, is the first to use rayon or runs a program starts threads
//! that would all crowd onto its reactor's core. No hook sees them start, so the main thread looks
//! for new threads that are confined to a reactor's CPU.
//!
//! Linux does not say whether a thread inherited its CPU or chose it. A new thread that pins itself
//! to a reactor's CPU is therefore released too, once.

use std::collections::HashSet;
use std::time::Duration;

use crate::os::thread::{self, Tid};

/// `earlier` has the threads that existed before any reactor was pinned. They keep their CPUs.
pub(super) async fn restore(mask: Vec<usize>, reactors: Vec<Tid>, earlier: Vec<Tid>) {
    const EVERY: Duration = Duration::from_millis(500);
    if reactors.is_empty() || mask.len() == 1 {
        return;
    }
    let taken = Vec::from_iter(reactors.iter().filter_map(|&tid| thread::pinned_cpu(tid)));
    // Each thread is looked at once, so a thread that was released can then pin itself anywhere.
    let mut seen = HashSet::<Tid>::from_iter(earlier);
    loop {
        tokio::time::sleep(EVERY).await;
        let all = thread::with_descendants();
        let is_new = |tid: &&Tid| !seen.contains(*tid) && !reactors.contains(tid);
        for &tid in all.iter().filter(is_new) {
            if thread::pinned_cpu(tid).is_some_and(|cpu| taken.contains(&cpu)) {
                let _ = thread::set_cpus(tid, &mask); // The thread may have ended.
            }
        }
        seen = HashSet::from_iter(all);
    }
}
