//! Nothing is pinned.

use crate::os::types::Tid;

pub(crate) fn pinned_cpu(_: Tid) -> Option<usize> {
    None
}

pub(crate) fn with_descendants() -> Vec<Tid> {
    Vec::new()
}
