//! Tells a thread that inherited its one CPU from a thread that chose it.
//!
//! Linux does not say which thread started another, but a new thread also inherits the signal
//! mask. So [`pin`] blocks a real-time signal that stands for the CPU, and that nothing sends.

#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::{fs, io, ptr};

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity};

use super::thread::{current, set_cpus};
use crate::os::types::Tid;

/// Libraries take real-time signals from the bottom, 34, and valgrind the top one, 64.
fn marker(cpu: usize) -> i32 {
    62 - (cpu % 16) as i32
}

/// Pins the calling thread.
pub(crate) fn pin(cpu: usize) -> io::Result<()> {
    set_cpus(current(), &[cpu])?;
    let mut signals = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set before the other two read it, and the pointer for
    // the old mask may be null.
    unsafe {
        libc::sigemptyset(signals.as_mut_ptr());
        libc::sigaddset(signals.as_mut_ptr(), marker(cpu));
        libc::pthread_sigmask(libc::SIG_BLOCK, signals.as_ptr(), ptr::null_mut());
    }
    Ok(())
}

/// Whether the thread descends from one that called [`pin`], and still has just that CPU.
pub(crate) fn has_inherited_pin(tid: Tid) -> bool {
    let inherited = || {
        let mask = sched_getaffinity(Pid::from_raw(tid)).ok()?;
        let cpu = (0..CpuSet::MAX_CPU).find(|cpu| mask.count() == 1 && mask.is_set(*cpu))?;
        let status = fs::read_to_string(format!("/proc/self/task/{tid}/status")).ok()?;
        let blocked = status
            .lines()
            .find_map(|line| line.strip_prefix("SigBlk:"))?;
        let blocked = u128::from_str_radix(blocked.trim(), 16).ok()?;
        Some(blocked >> (marker(cpu) - 1) & 1 == 1)
    };
    inherited().unwrap_or(false)
}
