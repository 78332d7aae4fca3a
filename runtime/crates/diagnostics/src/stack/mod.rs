//! Takes threads' stacks and names their frames, for stall reports, CPU profiles and panics.
//!
//! `linux` and `portable` have the same interface. `portable` takes no other thread's stack.

#[cfg(not(portable))]
mod linux;
#[cfg(portable)]
mod portable;

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::sync::Arc;

use bosun_engine::memory;
use bosun_engine::os::stack::{Frame, Stack, StackSource};
use bosun_engine::os::thread::Tid;
use parking_lot::Mutex;

#[cfg(not(portable))]
use self::linux as sys;
#[cfg(portable)]
use self::portable as sys;
pub(crate) use self::sys::StackSampler;

/// How many addresses of earlier stalls keep their names.
const REMEMBERED: usize = 1024;

/// A stack that a running thread has recorded for a profile.
pub(crate) struct Sample {
    pub(crate) tid: Tid,
    /// How many periods of CPU time the sample stands for.
    pub(crate) weight: u32,
    /// The route that the thread was working for.
    pub(crate) label: Option<String>,
    pub(crate) stack: Stack,
}

/// The frames at each known return address, innermost first. An address has several frames where
/// functions were inlined.
#[derive(Default)]
pub(crate) struct Names(HashMap<usize, Vec<Frame>>);

impl Names {
    pub(crate) fn at(&self, address: usize) -> Vec<Frame> {
        let known = self.0.get(&address).cloned();
        known.unwrap_or_else(|| vec![Frame::named("[unknown]")])
    }

    fn of(&self, Stack(addresses): &Stack) -> Vec<Frame> {
        addresses.iter().flat_map(|at| self.at(*at)).collect()
    }
}

/// Takes and names the stacks of this process, within the memory that the process has to spare.
pub struct Stacks {
    memory_limit: usize,
    /// A stall that repeats needs no second look-up.
    stall_names: Mutex<Names>,
}

impl Stacks {
    /// `memory_limit` is the most that the process may use, in bytes.
    pub fn new(memory_limit: usize) -> Arc<Self> {
        Arc::new(Self {
            memory_limit,
            stall_names: Mutex::default(),
        })
    }

    /// Names all of a profile's addresses at once, which is hardly slower than naming one.
    pub(crate) fn names_of(&self, addresses: impl Iterator<Item = usize>) -> Names {
        let mut names = Names::default();
        self.look_up(addresses, &mut names).unwrap_or_else(warn);
        names
    }

    /// Adds the addresses that `names` lacks. After an error, some have no name or no line.
    fn look_up(&self, addresses: impl Iterator<Item = usize>, names: &mut Names) -> io::Result<()> {
        let new = BTreeSet::from_iter(addresses.filter(|at| !names.0.contains_key(at)));
        if new.is_empty() {
            return Ok(());
        }
        // Two look-ups at once would count on the same free memory.
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock();
        // The other half is for the service, which goes on running.
        let allowance = memory::spare(self.memory_limit) / 2;
        sys::name(&new, allowance, names)
    }
}

impl StackSource for Stacks {
    fn capture(&self, thread: Tid) -> io::Result<Stack> {
        sys::capture(thread)
    }

    fn name(&self, stack: &Stack) -> Vec<Frame> {
        let mut names = self.stall_names.lock();
        let outcome = self.look_up(stack.0.iter().copied(), &mut names);
        let frames = names.of(stack);
        // The next stall may find more memory, so partial answers are not kept.
        if outcome.map_err(warn).is_err() || names.0.len() > REMEMBERED {
            *names = Names::default();
        }
        frames
    }

    fn backtrace(self: Arc<Self>) -> Box<dyn FnOnce() -> String + Send> {
        Box::new(sys::backtrace(move |stack| {
            let mut names = Names::default();
            let outcome = self.look_up(stack.0.iter().copied(), &mut names);
            let mut lines = Vec::from_iter(names.of(&stack).iter().map(Frame::to_string));
            lines.extend(outcome.err().map(|error| format!("({error})")));
            lines.join("\n")
        }))
    }
}

fn warn(error: io::Error) {
    tracing::warn!(%error, "some frames have no name or no line");
}
