//! Linux, where services run in production.

pub mod memory;
pub(super) mod pin;
pub mod process;
pub(super) mod socket;
pub(super) mod thread;

pub const IS_LINUX: bool = true;
