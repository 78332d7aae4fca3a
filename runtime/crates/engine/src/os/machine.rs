//! The size of the machine, and how much of its CPU time this process has used.
#![allow(unsafe_code)]

use std::time::Duration;

use rustix::param::page_size;

/// In bytes.
pub(crate) fn physical_memory() -> usize {
    // SAFETY: `sysconf` takes no pointers.
    let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
    usize::try_from(pages).map_or(usize::MAX, |pages| pages.saturating_mul(page_size()))
}

/// The CPUs that this thread may run on, in rising order.
pub(crate) fn cpus() -> Vec<usize> {
    let count = || std::thread::available_parallelism().map_or(1, usize::from);
    super::sys::thread::affinity().unwrap_or_else(|| (0..count()).collect())
}

/// The process's CPU time in user mode, and in the kernel.
pub fn cpu_used() -> [Duration; 2] {
    // SAFETY: `rusage` is integers, for which zero is valid, and `getrusage` writes only to it.
    let usage = unsafe {
        let mut usage = std::mem::zeroed::<libc::rusage>();
        libc::getrusage(libc::RUSAGE_SELF, &raw mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime].map(|time| {
        Duration::from_secs(time.tv_sec as u64) + Duration::from_micros(time.tv_usec as u64)
    })
}
