//! The limit on open descriptors, and whether a file is being written.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

use rustix::io::Errno;
use rustix::process::{Resource, getrlimit, setrlimit};

/// Raises the soft limit, often 1024 for the sake of `select`, toward the hard one.
pub(crate) fn raise_limit() {
    const ENOUGH: u64 = 1 << 20;
    let mut limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.map_or(ENOUGH, |hard| hard.min(ENOUGH));
    if limit.current.is_some_and(|soft| soft < wanted) {
        limit.current = Some(wanted);
        // If this is refused, the plan is made from the limit that stands.
        let _ = setrlimit(Resource::Nofile, limit);
    }
}

/// Whether a call failed for want of descriptors or kernel memory, and so would fail again now.
pub(crate) fn exhausted(error: &io::Error) -> bool {
    matches!(
        Errno::from_io_error(error),
        Some(Errno::MFILE | Errno::NFILE | Errno::NOBUFS | Errno::NOMEM)
    )
}

/// Whether some process has the file open for writing, where the kernel lets this one ask.
pub(crate) fn is_being_written(path: &Path) -> bool {
    /// From the kernel's `fcntl.h`.
    const F_SETSIG: libc::c_int = 10;
    let Ok(file) = File::open(path) else {
        return false;
    };
    let fd = file.as_raw_fd();
    // A read lease is refused while there is a writer, and ends when the file closes. A writer that
    // comes in between would signal this process, so the signal is one that is ignored by default.
    // SAFETY: the descriptor is open, and neither command takes a pointer.
    let is_refused = unsafe {
        libc::fcntl(fd, F_SETSIG, libc::SIGWINCH) == 0
            && libc::fcntl(fd, libc::F_SETLEASE, libc::F_RDLCK) != 0
    };
    is_refused && io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock
}
