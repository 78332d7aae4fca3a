//! No other thread's stack is taken: macOS's unwinder is not safe in a signal handler.

use std::io;
use std::ops::Deref;
use std::sync::Arc;

use super::needs_linux;
use crate::os::frame::{Frame, Label};
use crate::os::types::{Stack, Tid};

pub(crate) fn capture(_: Tid) -> io::Result<Stack> {
    Err(needs_linux("taking a stack"))
}

pub fn own() -> impl FnOnce() -> String + Send {
    let backtrace = std::backtrace::Backtrace::force_capture();
    move || backtrace.to_string()
}

#[derive(Default)]
pub struct Names(());

impl Names {
    pub(crate) fn resolve(&mut self, _: &Stack) -> Vec<Frame> {
        Vec::new()
    }

    #[cfg(feature = "profiler")]
    pub(crate) fn learn(&mut self, _addresses: impl Iterator<Item = usize>) {}

    #[cfg(feature = "profiler")]
    pub(crate) fn frames(&self, _address: usize, _caller: Option<usize>) -> Vec<Frame> {
        Vec::new()
    }
}

pub struct Labelled<T>(Arc<T>);

impl<T: Label> Labelled<T> {
    pub(crate) fn new(value: Arc<T>) -> Self {
        Self(value)
    }
}

impl<T> Deref for Labelled<T> {
    type Target = Arc<T>;

    fn deref(&self) -> &Arc<T> {
        &self.0
    }
}

#[cfg(feature = "profiler")]
pub struct StackSampler(());

#[cfg(feature = "profiler")]
impl StackSampler {
    pub(crate) fn start(_period: std::time::Duration) -> io::Result<Self> {
        Err(needs_linux("taking stacks"))
    }

    pub(crate) fn follow_threads(&mut self) {}

    pub(crate) fn follows(&self, _: Tid) -> bool {
        false
    }

    pub(crate) fn drain(&self) -> impl Iterator<Item = crate::os::types::Sample> {
        std::iter::empty()
    }
}
