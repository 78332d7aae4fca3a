//! What Bosun asks of the operating system beyond the standard library.
//!
//! `linux` and `portable` have the same interface. The second is for development on macOS, and
//! leaves out what only Linux can do.

pub(crate) mod clock;
pub(crate) mod files;
pub(crate) mod frame;
#[cfg(not(portable))]
mod linux;
pub(crate) mod machine;
#[cfg(portable)]
mod portable;
pub(crate) mod socket;
pub(crate) mod stdout;
pub(crate) mod thread;
pub(crate) mod timer;
mod types;

#[cfg(not(portable))]
use self::linux as sys;
#[cfg(portable)]
use self::portable as sys;
pub(crate) use self::sys::{IS_LINUX, memory, process, stack};
#[cfg(feature = "profiler")]
pub(crate) use self::types::Stack;
