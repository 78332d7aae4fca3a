//! File leases, which tell whether a file is being written.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

/// As many descriptors as a service asks for.
pub(in crate::os) const ENOUGH: u64 = 1 << 20;

/// Whether some process has the file open for writing, where the kernel lets this one ask.
pub fn is_being_written(path: &Path) -> bool {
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
