//! Takes and names stacks on Linux.
//!
//! Invariant: no thread is ever signalled inside a system call, since many calls would then fail
//! with `EINTR`, whatever `SA_RESTART` says. A thread that is asleep is unwound from outside
//! ([`asleep`]). A thread that is running unwinds itself when a timer on its own CPU time expires
//! ([`signal`]). Both methods follow the unwind tables that every Rust program carries.
//!
//! A stack is only addresses at first. Naming the addresses ([`names`]) is slow, so it happens later
//! and in a child process ([`symbolizer`]).

mod asleep;
mod image;
mod lookup;
mod mapping;
mod names;
mod prologue;
mod sampler;
mod signal;
mod slot;
mod source;
mod symbolizer;

use std::io;
use std::time::Duration;

use bosun_engine::os::clock;
use bosun_engine::os::stack::Stack;
use bosun_engine::os::thread::Tid;
use parking_lot::Mutex;

pub(super) use self::names::name;
pub(crate) use self::sampler::StackSampler;
use self::signal::{CAPTURED, CpuTimer, Purpose};

/// Deeper stacks lose their outermost frames.
const MAX_FRAMES: usize = 192;

/// How long [`capture`] tries: longer than a CPU quota can keep a thread off its core.
const CAPTURE_LIMIT: Duration = Duration::from_millis(250);
const RETRY_EVERY: Duration = Duration::from_millis(2);

/// Takes the stack of a thread of this process, whether it is running or blocked.
pub(super) fn capture(tid: Tid) -> io::Result<Stack> {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let deadline = clock::instant() + CAPTURE_LIMIT;
    CAPTURED.take(); // Discards a stack that came too late for an earlier call.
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

/// Takes the calling thread's stack. The returned function passes the stack to `describe`.
///
/// The standard library's backtraces would keep tens of megabytes of debug information for good.
pub(super) fn backtrace(
    describe: impl FnOnce(Stack) -> String + Send,
) -> impl FnOnce() -> String + Send {
    let mut addresses = Vec::new();
    backtrace::trace(|frame| {
        addresses.extend(Some(frame.ip().addr()).filter(|address| *address != 0));
        addresses.len() < MAX_FRAMES
    });
    move || describe(Stack(addresses))
}

#[cfg(test)]
mod tests;
