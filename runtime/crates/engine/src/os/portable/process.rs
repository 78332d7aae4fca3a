//! There is no `/proc`, and there are no cgroups.

use std::path::Path;

pub fn resident_memory() -> Option<u64> {
    None
}

pub fn thread_count() -> Option<u64> {
    None
}

pub fn descriptor_count() -> Option<u64> {
    None
}

pub(crate) fn cgroup_root() -> Option<&'static Path> {
    None
}
