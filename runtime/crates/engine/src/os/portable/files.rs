//! Files, without leases.

use std::path::Path;

/// macOS's `OPEN_MAX`, above which it may refuse to raise the limit.
pub(in crate::os) const ENOUGH: u64 = 10_240;

pub fn is_being_written(_: &Path) -> bool {
    false
}
