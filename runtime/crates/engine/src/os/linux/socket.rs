//! Linux's calls for accepting connections, sizing their buffers and following their progress.
#![allow(unsafe_code)]

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::Duration;
use std::{io, mem};

use socket2::{SockAddr, SockFilter, Socket};

use crate::os::types::TcpStatus;

/// The next connection, non-blocking. It inherits the listener's options.
pub(crate) fn accept(listener: &Socket) -> io::Result<(Socket, SockAddr)> {
    listener.accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC)
}

/// Makes a listener drop every SYN.
pub(crate) fn seal(listener: &Socket) -> io::Result<()> {
    use libc::{BPF_ABS, BPF_B, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET};
    const TCP_FLAGS: u32 = 13;
    const SYN: u32 = 2;
    listener.attach_filter(&[
        SockFilter::new((BPF_LD | BPF_B | BPF_ABS) as u16, 0, 0, TCP_FLAGS),
        SockFilter::new((BPF_JMP | BPF_JSET | BPF_K) as u16, 0, 1, SYN),
        SockFilter::new((BPF_RET | BPF_K) as u16, 0, 0, 0), // Drop.
        SockFilter::new((BPF_RET | BPF_K) as u16, 0, 0, u32::MAX), // Keep.
    ])
}

/// Fails a connection whose peer acknowledges nothing for this long.
pub fn limit_unacknowledged(socket: &Socket, time: Duration) -> io::Result<()> {
    socket.set_tcp_user_timeout(Some(time))
}

/// Bounds the data that the kernel has queued and has yet to send.
pub fn limit_unsent(socket: &Socket, bytes: u32) {
    // Some sandboxed kernels lack the option.
    let _ = socket.set_tcp_notsent_lowat(bytes);
}

/// Makes a listener's connections start with a receive buffer of `bytes`, which the kernel then
/// grows for as long as the reader keeps up. Before Linux 5.14, connections keep the default size.
pub(crate) fn start_receiving_small(listener: &Socket, bytes: usize) {
    // The kernel doubles the size that it is given, and turns off auto-tuning.
    if option(listener.as_fd(), libc::SO_BUF_LOCK).is_some() {
        let _ = listener.set_recv_buffer_size(bytes / 2);
        tune_receive_buffer(listener.as_fd(), true);
    }
}

/// Turns the kernel's auto-tuning of a receive buffer on or off. Returns whether that changed
/// anything.
pub(crate) fn tune_receive_buffer(socket: BorrowedFd<'_>, is_on: bool) -> bool {
    const RECEIVE: libc::c_int = 2;
    option(socket, libc::SO_BUF_LOCK).is_some_and(|locks| {
        (locks & RECEIVE == 0) != is_on && set_option(socket, libc::SO_BUF_LOCK, locks ^ RECEIVE)
    })
}

/// Grows a receive buffer at once to hold `bytes`, if the buffer is auto-tuned.
///
/// Auto-tuning follows the reader's pace, so by itself it would leave a busy reactor's buffers
/// small.
pub(crate) fn expect_bytes(socket: BorrowedFd<'_>, bytes: usize) {
    // The kernel makes room for a low-water mark, and keeps the room when the mark is lowered
    // again.
    if set_option(
        socket,
        libc::SO_RCVLOWAT,
        bytes.try_into().unwrap_or(libc::c_int::MAX),
    ) {
        set_option(socket, libc::SO_RCVLOWAT, 1);
    }
}

fn option(socket: BorrowedFd<'_>, name: libc::c_int) -> Option<libc::c_int> {
    let (fd, mut value) = (socket.as_raw_fd(), 0);
    let mut length = size_of_val(&value) as libc::socklen_t;
    // SAFETY: the descriptor is borrowed, so it is open, and the call writes one `int`.
    let result = unsafe {
        libc::getsockopt(
            fd,
            libc::SOL_SOCKET,
            name,
            (&raw mut value).cast(),
            &raw mut length,
        )
    };
    (result == 0).then_some(value)
}

fn set_option(socket: BorrowedFd<'_>, name: libc::c_int, value: libc::c_int) -> bool {
    let (fd, length) = (socket.as_raw_fd(), size_of_val(&value) as libc::socklen_t);
    // SAFETY: the descriptor is borrowed, so it is open, and the call reads one `int`.
    unsafe {
        libc::setsockopt(
            fd,
            libc::SOL_SOCKET,
            name,
            (&raw const value).cast(),
            length,
        ) == 0
    }
}

/// The bytes in the send buffer, where they stay until they are acknowledged.
pub(crate) fn send_queue(socket: BorrowedFd<'_>) -> Option<usize> {
    let mut bytes: libc::c_int = 0;
    // SAFETY: the descriptor is borrowed, so it is open, and the call writes one `int`.
    let result = unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) };
    (result == 0).then_some(bytes as usize)
}

/// The kernel's figures for a connection, if it keeps any.
pub(crate) fn tcp_status(socket: BorrowedFd<'_>) -> Option<TcpStatus> {
    // From the kernel's `tcp_states.h`.
    const FIN_WAIT_1: u8 = 4;
    const CLOSE: u8 = 7;
    const LAST_ACK: u8 = 9;
    const CLOSING: u8 = 11;

    // SAFETY: `tcp_info` has only integers, for which zero is valid.
    let mut info: libc::tcp_info = unsafe { mem::zeroed() };
    let (fd, mut length) = (socket.as_raw_fd(), size_of_val(&info) as libc::socklen_t);
    // SAFETY: the descriptor is borrowed, so it is open, and the call writes at most `length` bytes.
    let result = unsafe {
        let info = (&raw mut info).cast();
        libc::getsockopt(fd, libc::IPPROTO_TCP, libc::TCP_INFO, info, &raw mut length)
    };
    // A real connection has received at least its handshake, but gVisor leaves every count at zero.
    let queued = send_queue(socket).filter(|_| result == 0 && info.tcpi_segs_in > 0)?;
    let millis = |count: u32| Duration::from_millis(count.into());
    Some(TcpStatus {
        unacknowledged: match info.tcpi_state {
            CLOSE => 0,
            // Our FIN counts as a byte.
            FIN_WAIT_1 | LAST_ACK | CLOSING => queued.saturating_sub(1),
            _ => queued,
        },
        acknowledged: info.tcpi_bytes_acked,
        since_data_received: millis(info.tcpi_last_data_recv),
        since_data_sent: millis(info.tcpi_last_data_sent),
        since_segment_received: millis(info.tcpi_last_ack_recv),
        round_trip: Some(Duration::from_micros(info.tcpi_min_rtt.into())),
    })
}
