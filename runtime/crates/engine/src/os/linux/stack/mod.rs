//! Takes the stacks of other threads, for stall reports and CPU profiles, and names their frames.
//!
//! Invariant: no thread is ever signalled inside a system call, since many calls would then fail
//! with `EINTR`, whatever `SA_RESTART` says. A thread that is asleep is unwound from outside
//! ([`asleep`]). One that runs unwinds itself, when a timer on its own CPU time expires
//! ([`signal`]). Both follow the unwind tables that every Rust binary carries.
//!
//! Finding names ([`Names`]) allocates and reads files, so it happens later and on another thread.

mod asleep;
mod dwarf;
mod image;
mod instructions;
mod label;
mod names;
mod reader;
#[cfg(feature = "profiler")]
mod sampler;
mod signal;
mod slot;
mod source;

use std::io;
use std::time::Duration;

use parking_lot::Mutex;

pub use self::label::Labelled;
pub use self::names::Names;
#[cfg(feature = "profiler")]
pub use self::sampler::StackSampler;
use self::signal::{CAPTURED, CpuTimer, Purpose};
use crate::os::clock;
use crate::os::types::{Stack, Tid};

/// Deeper stacks lose their outermost frames.
const MAX_FRAMES: usize = 192;

/// How long [`capture`] tries: longer than a CPU quota can keep a thread off its core.
const CAPTURE_LIMIT: Duration = Duration::from_millis(250);
const RETRY_EVERY: Duration = Duration::from_millis(2);

/// Takes the stack of a thread of this process, whether it is running or blocked.
pub(crate) fn capture(tid: Tid) -> io::Result<Stack> {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let deadline = clock::instant() + CAPTURE_LIMIT;
    CAPTURED.take(); // An answer that came too late for an earlier call.
    let mut timer = None;
    loop {
        let from_outside = match asleep::unwind(tid) {
            Ok(Some(stack)) => return Ok(stack),
            other => other,
        };
        let timer = timer
            .get_or_insert_with(|| CpuTimer::start(tid, Purpose::Capture, Duration::from_nanos(1)));
        std::thread::sleep(RETRY_EVERY);
        if let Some(sample) = CAPTURED.take().filter(|sample| sample.tid == tid) {
            return Ok(sample.stack);
        }
        if clock::instant() >= deadline {
            from_outside?;
            return Err(match timer {
                Ok(_) => io::Error::new(
                    io::ErrorKind::TimedOut,
                    "the thread neither slept nor ran its own code",
                ),
                Err(error) => io::Error::new(error.kind(), error.to_string()),
            });
        }
    }
}

/// Takes the calling thread's stack. The result names it, a frame to a line, which is slow.
///
/// The standard library's backtraces would keep tens of megabytes of debug information for good.
pub fn own() -> impl FnOnce() -> String + Send {
    let mut addresses = Vec::new();
    backtrace::trace(|frame| {
        addresses.extend(Some(frame.ip().addr()).filter(|address| *address != 0));
        addresses.len() < MAX_FRAMES
    });
    move || {
        let frames = Names::default().resolve(&Stack(addresses));
        Vec::from_iter(frames.iter().map(ToString::to_string)).join("\n")
    }
}

#[cfg(test)]
mod tests;
