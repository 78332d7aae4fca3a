//! Takes no other thread's stack, because macOS's unwinder is not safe in a signal handler.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use bosun_engine::os::stack::Stack;
use bosun_engine::os::thread::Tid;

use super::{Names, Sample};

fn needs_linux() -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, "taking a stack needs Linux")
}

pub(super) fn capture(_: Tid) -> io::Result<Stack> {
    Err(needs_linux())
}

pub(super) fn name(_: &BTreeSet<usize>, _allowance: usize, _: &mut Names) -> io::Result<()> {
    Err(needs_linux())
}

/// The standard library names the frames.
pub(super) fn backtrace(_: impl FnOnce(Stack) -> String) -> impl FnOnce() -> String + Send {
    let backtrace = std::backtrace::Backtrace::force_capture();
    move || backtrace.to_string()
}

pub(crate) struct StackSampler(());

impl StackSampler {
    pub(crate) fn start(_period: Duration) -> io::Result<Self> {
        Err(needs_linux())
    }

    pub(crate) fn follow_threads(&mut self) {}

    pub(crate) fn follows(&self, _: Tid) -> bool {
        false
    }

    pub(crate) fn drain(&self) -> impl Iterator<Item = Sample> {
        std::iter::empty()
    }
}
