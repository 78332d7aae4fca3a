//! Any other Unix. What needs Linux does nothing here or fails, and the planner never asks for it.

pub mod memory;
pub(super) mod pin;
pub mod process;
pub(super) mod socket;
pub(super) mod thread;

use std::io;

pub const IS_LINUX: bool = false;

fn needs_linux(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, format!("{what} needs Linux"))
}
