//! Nothing is pinned.

use std::io;

use super::needs_linux;
use crate::os::types::Tid;

pub(crate) fn pin(_cpu: usize) -> io::Result<()> {
    Err(needs_linux("pinning"))
}

pub(crate) fn has_inherited_pin(_: Tid) -> bool {
    false
}
