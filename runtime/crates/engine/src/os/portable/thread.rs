//! Threads have no affinity or priority of their own, and cannot be listed.

use std::io;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::needs_linux;
use crate::os::types::{CpuDemand, Schedule, Tid};

/// An id that is unique in this process, and that the kernel does not know.
pub fn current() -> Tid {
    static NEXT: AtomicI32 = AtomicI32::new(1);
    thread_local!(static OWN: Tid = NEXT.fetch_add(1, Relaxed));
    OWN.with(|own| *own)
}

pub fn all() -> io::Result<Vec<Tid>> {
    Err(needs_linux("listing threads"))
}

pub fn name(_: Tid) -> Option<String> {
    None
}

pub fn cpu_demand(_: Tid) -> Option<CpuDemand> {
    None
}

pub fn idle_time(_cpus: &[usize]) -> Option<Duration> {
    None
}

pub(in crate::os) fn affinity() -> Option<Vec<usize>> {
    None
}

pub fn set_cpus(_: Tid, _cpus: &[usize]) -> io::Result<()> {
    Err(needs_linux("pinning"))
}

/// Does nothing, since `setpriority` would lower the whole process's priority.
pub fn be_nicer(_nice: i32) -> io::Result<()> {
    Ok(())
}

pub(crate) fn schedule(_: Tid) -> Option<Schedule> {
    None
}

pub(crate) fn defer_wakeups() {}
