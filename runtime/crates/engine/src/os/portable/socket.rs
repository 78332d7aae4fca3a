//! Accepting, and a connection's progress, with no `accept4`, socket filters or `TCP_INFO`.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use socket2::{SockAddr, Socket};

use super::needs_linux;
use crate::os::types::TcpStatus;

/// The next connection, non-blocking.
pub(crate) fn accept(listener: &Socket) -> io::Result<(Socket, SockAddr)> {
    let (socket, peer) = listener.accept()?;
    socket.set_nonblocking(true)?;
    // This fails only if the peer has reset the connection, which the first read reports.
    let _ = socket.set_tcp_nodelay(true);
    Ok((socket, peer))
}

pub fn limit_unacknowledged(_socket: &Socket, _time: Duration) -> io::Result<()> {
    Err(needs_linux("TCP_USER_TIMEOUT"))
}

pub(crate) fn seal(_listener: &Socket) -> io::Result<()> {
    Err(needs_linux("a socket filter"))
}

pub fn limit_unsent(_: &Socket, _bytes: u32) {}

pub(crate) fn start_receiving_small(_: &Socket, _bytes: usize) {}

pub(crate) fn expect_bytes(_: BorrowedFd<'_>, _bytes: usize) {}

pub(crate) fn tune_receive_buffer(_: BorrowedFd<'_>, _is_on: bool) -> bool {
    false
}

pub(crate) fn tcp_status(_: BorrowedFd<'_>) -> Option<TcpStatus> {
    None
}

/// The bytes in the send buffer, where they stay until they are acknowledged.
pub(crate) fn send_queue(socket: BorrowedFd<'_>) -> Option<usize> {
    let (fd, mut bytes) = (socket.as_raw_fd(), 0 as libc::c_int);
    // SAFETY: the descriptor is borrowed, so it is open, and either call writes one `int`.
    let result = unsafe {
        cfg_select! {
            target_vendor = "apple" => {
                let (value, mut length) = ((&raw mut bytes).cast(), size_of_val(&bytes) as _);
                libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_NWRITE, value, &raw mut length)
            }
            _ => libc::ioctl(fd, libc::TIOCOUTQ, &raw mut bytes),
        }
    };
    (result == 0).then_some(bytes as usize)
}
