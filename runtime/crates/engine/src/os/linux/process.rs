//! What `/proc` says of this process.

use std::fs;
use std::path::Path;

/// In bytes, with the pages of mapped files.
pub fn resident_memory() -> Option<u64> {
    status("VmRSS:").map(|kibibytes| kibibytes << 10)
}

pub fn thread_count() -> Option<u64> {
    status("Threads:")
}

pub fn descriptor_count() -> Option<u64> {
    Some(fs::read_dir("/proc/self/fd").ok()?.count() as u64)
}

/// The folder below which the cgroups' files are found.
pub(crate) fn cgroup_root() -> Option<&'static Path> {
    Some(Path::new("/"))
}

fn status(field: &str) -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(field))?;
    value.split_whitespace().next()?.parse().ok()
}
