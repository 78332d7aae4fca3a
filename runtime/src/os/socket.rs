//! The socket calls that have no safe wrapper.
#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;
use std::{io, mem};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// What the kernel knows of a TCP connection's progress.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TcpStatus {
    /// Data written that the peer has not acknowledged. None is left once the peer has reset.
    pub(crate) unacknowledged: usize,
    pub(crate) acknowledged: u64,
    pub(crate) since_data_received: Duration,
    pub(crate) since_data_sent: Duration,
    /// Any segment counts, the peer's FIN too.
    pub(crate) since_segment_received: Duration,
}

pub(crate) fn tcp_status(socket: BorrowedFd<'_>) -> Option<TcpStatus> {
    // From the kernel's `tcp_states.h`.
    const FIN_WAIT_1: u8 = 4;
    const CLOSE: u8 = 7;
    const LAST_ACK: u8 = 9;
    const CLOSING: u8 = 11;

    let fd = socket.as_raw_fd();
    // SAFETY: `tcp_info` has only integers, for which zero is valid.
    let mut info: libc::tcp_info = unsafe { mem::zeroed() };
    let mut length = size_of_val(&info) as libc::socklen_t;
    let mut queued: libc::c_int = 0;
    // SAFETY: the descriptor is borrowed, so it is open. The first call writes at most `length`
    // bytes, and the second one `int`.
    let failed = unsafe {
        let info = (&raw mut info).cast();
        libc::getsockopt(fd, libc::IPPROTO_TCP, libc::TCP_INFO, info, &raw mut length) != 0
            || libc::ioctl(fd, libc::TIOCOUTQ, &raw mut queued) != 0
    };
    let millis = |count: u32| Duration::from_millis(count.into());
    (!failed).then(|| TcpStatus {
        unacknowledged: match info.tcpi_state {
            CLOSE => 0,
            // Our FIN counts as a byte.
            FIN_WAIT_1 | LAST_ACK | CLOSING => (queued as usize).saturating_sub(1),
            _ => queued as usize,
        },
        acknowledged: info.tcpi_bytes_acked,
        since_data_received: millis(info.tcpi_last_data_recv),
        since_data_sent: millis(info.tcpi_last_data_sent),
        since_segment_received: millis(info.tcpi_last_ack_recv),
    })
}

/// Lets the current runtime wait until a descriptor is readable. It watches a copy, which keeps the
/// socket open.
pub(crate) fn readability(socket: BorrowedFd<'_>) -> io::Result<AsyncFd<OwnedFd>> {
    let copy = socket.try_clone_to_owned()?;
    // SAFETY: the `AsyncFd` owns the copy, so it stays open and the same for as long as that lives.
    Ok(unsafe { AsyncFd::register_with_interest(copy, Interest::READABLE) }?)
}
