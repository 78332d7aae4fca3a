//! The limit on open descriptors.

use std::io;

use rustix::io::Errno;
use rustix::process::{Resource, getrlimit, setrlimit};

/// As many descriptors as a service asks for. macOS may refuse more than its `OPEN_MAX`.
const ENOUGH: u64 = if cfg!(target_os = "macos") {
    10_240
} else {
    1 << 20
};

/// The soft limit, if there is one.
pub fn limit() -> Option<u64> {
    getrlimit(Resource::Nofile).current
}

/// Raises the soft limit, often 1024 for the sake of `select`, toward the hard one.
pub fn raise_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.map_or(ENOUGH, |hard| hard.min(ENOUGH));
    if limit.current.is_some_and(|soft| soft < wanted) {
        limit.current = Some(wanted);
        // If this is refused, the plan is made from the limit that stands.
        let _ = setrlimit(Resource::Nofile, limit);
    }
}

/// Whether a call failed for want of descriptors or kernel memory, and so would fail again now.
pub fn exhausted(error: &io::Error) -> bool {
    matches!(
        Errno::from_io_error(error),
        Some(Errno::MFILE | Errno::NFILE | Errno::NOBUFS | Errno::NOMEM)
    )
}
