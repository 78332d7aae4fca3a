//! The socket calls that have no safe wrapper.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// The bytes written to a TCP socket that the peer has not acknowledged.
pub(crate) fn unacknowledged(socket: BorrowedFd<'_>) -> Option<usize> {
    let mut bytes: libc::c_int = 0;
    // SAFETY: the descriptor is borrowed, so it is open, and `TIOCOUTQ` writes one `int`.
    let status = unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) };
    (status == 0).then_some(bytes as usize)
}

/// Lets the current runtime wait until a descriptor is readable. It watches a copy, which keeps the
/// socket open.
pub(crate) fn readability(socket: BorrowedFd<'_>) -> io::Result<AsyncFd<OwnedFd>> {
    let copy = socket.try_clone_to_owned()?;
    // SAFETY: the `AsyncFd` owns the copy, so it stays open and the same for as long as that lives.
    Ok(unsafe { AsyncFd::register_with_interest(copy, Interest::READABLE) }?)
}
