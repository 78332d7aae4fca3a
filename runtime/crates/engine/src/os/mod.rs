//! What Bosun asks of the operating system beyond the standard library.
//!
//! `linux` and `portable` have the same interface. `portable` is for development on macOS, and
//! leaves out what only Linux can do.

pub mod clock;
pub mod files;
pub mod label;
#[cfg(not(portable))]
mod linux;
pub mod machine;
#[cfg(portable)]
mod portable;
pub mod socket;
pub mod stack;
pub mod stdout;
pub mod thread;
pub mod timer;
mod types;

#[cfg(not(portable))]
use self::linux as sys;
#[cfg(portable)]
use self::portable as sys;
pub use self::sys::{IS_LINUX, memory, process};
