//! Room for one stack, passed from a signal handler to one reader without a lock.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicU8, AtomicU32, AtomicUsize};
use std::thread;

use bosun_engine::os::label;
use bosun_engine::os::stack::Stack;

use super::MAX_FRAMES;
use crate::stack::Sample;

const MAX_LABEL_BYTES: usize = 160;

pub(super) struct Slot {
    state: AtomicU32,
    tid: AtomicI32,
    weight: AtomicU32,
    label_length: AtomicUsize,
    label: [AtomicU8; MAX_LABEL_BYTES],
    depth: AtomicUsize,
    frames: [AtomicUsize; MAX_FRAMES],
}

impl Slot {
    const EMPTY: u32 = 0;
    const FILLING: u32 = 1;
    const FULL: u32 = 2;

    pub(super) const fn new() -> Self {
        Self {
            state: AtomicU32::new(Self::EMPTY),
            tid: AtomicI32::new(0),
            weight: AtomicU32::new(0),
            label_length: AtomicUsize::new(0),
            label: [const { AtomicU8::new(0) }; MAX_LABEL_BYTES],
            depth: AtomicUsize::new(0),
            frames: [const { AtomicUsize::new(0) }; MAX_FRAMES],
        }
    }

    /// Records the interrupted code's stack, if the slot is empty. Runs in a signal handler.
    pub(super) fn fill(&self, signal_frame: *mut c_void, weight: u32) {
        // A panicking thread may be inside the unwinder already, half-way through a jump.
        if thread::panicking() {
            return;
        }
        let state = &self.state;
        if (state.compare_exchange(Self::EMPTY, Self::FILLING, Acquire, Relaxed)).is_err() {
            return;
        }
        let mut depth = 0;
        let record = |frame: &backtrace::Frame| {
            // The handler's own frames lie below what the kernel pushed for the signal.
            if frame.sp() > signal_frame && !frame.ip().is_null() {
                self.frames[depth].store(frame.ip().addr() + usize::from(depth == 0), Relaxed);
                depth += 1;
            }
            depth < MAX_FRAMES
        };
        // SAFETY: on Linux this is `_Unwind_Backtrace`, which is thread-safe and allocates
        // nothing. The handler is installed only where the unwinder also takes no lock.
        unsafe { backtrace::trace_unsynchronized(record) };
        self.depth.store(depth, Relaxed);

        self.label_length.store(0, Relaxed);
        label::read(&mut |text| {
            let text = &text.as_bytes()[..text.floor_char_boundary(MAX_LABEL_BYTES)];
            (self.label.iter().zip(text)).for_each(|(place, byte)| place.store(*byte, Relaxed));
            self.label_length.store(text.len(), Relaxed);
        });
        let tid = rustix::thread::gettid().as_raw_pid();
        self.tid.store(tid, Relaxed);
        self.weight.store(weight, Relaxed);
        state.store(Self::FULL, Release);
    }

    /// Empties the slot. The caller must hold the lock that makes it the slot's only reader.
    pub(super) fn take(&self) -> Option<Sample> {
        if self.state.load(Acquire) != Self::FULL {
            return None;
        }
        let frames = &self.frames[..self.depth.load(Relaxed)];
        let label = &self.label[..self.label_length.load(Relaxed)];
        let label = String::from_utf8(label.iter().map(|byte| byte.load(Relaxed)).collect());
        let sample = Sample {
            tid: self.tid.load(Relaxed),
            weight: self.weight.load(Relaxed),
            label: label.ok().filter(|label| !label.is_empty()),
            stack: Stack(frames.iter().map(|at| at.load(Relaxed)).collect()),
        };
        self.state.store(Self::EMPTY, Release);
        Some(sample)
    }
}
