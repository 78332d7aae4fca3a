//! What Bosun asks of Linux beyond the standard library.

pub(crate) mod clock;
pub(crate) mod files;
pub(crate) mod memory;
pub(crate) mod socket;
pub(crate) mod stack;
pub(crate) mod thread;
pub(crate) mod timer;
