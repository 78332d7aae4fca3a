//! Keeps the kernel's receive buffers in step with the memory budget, since cgroup v2 counts them.
//!
//! A client that is not being read fills its buffer. So each starts small, and grows when a large
//! message is admitted. Where the next message is likely to wait, the buffer shrinks again as this one
//! ends: once the kernel has offered a window, it is too late to take that back.

use std::os::fd::BorrowedFd;

use socket2::SockRef;

use crate::os::socket;

/// It takes a sender's first flight, and is a quarter of the kernel's default.
pub(super) const FIRST: usize = 32 * 1024;
/// How much of an admitted message a socket takes at once. The kernel grows it from there.
const HEAD_START: usize = 512 * 1024;
/// The largest buffer that can be shrunk in steps, under the kernel's default `rmem_max`.
const TAPERING: usize = 384 * 1024;

#[derive(Default)]
pub(super) struct ReceiveBuffer {
    /// Set while Bosun has stopped the kernel's tuning: the size that it last chose, or more.
    held_at: Option<u32>,
}

impl ReceiveBuffer {
    /// The most that the kernel holds of input that is not being read.
    pub(super) fn size(socket: BorrowedFd<'_>) -> usize {
        SockRef::from(&socket).recv_buffer_size().unwrap_or(0)
    }

    #[inline]
    pub(super) fn is_held(&self) -> bool {
        self.held_at.is_some()
    }

    /// Makes room for `bytes` of a message. With `will_taper` it then stays at that size.
    pub(super) fn expect(&mut self, socket: BorrowedFd<'_>, bytes: usize, will_taper: bool) {
        if self.held_at.take().is_some() {
            socket::tune_receive_buffer(socket, true);
        }
        // The kernel allows about twice the bytes, for its overhead.
        socket::expect_bytes(
            socket,
            bytes.min(if will_taper { TAPERING / 2 } else { HEAD_START }),
        );
        if will_taper {
            self.hold(socket);
        }
    }

    /// Stops it from growing, unless `BOSUN_RECV_BUFFER` has fixed its size already.
    pub(super) fn hold(&mut self, socket: BorrowedFd<'_>) {
        if socket::tune_receive_buffer(socket, false) {
            self.held_at = Some(Self::size(socket).min(TAPERING) as u32);
        }
    }

    /// Shrinks a buffer that is held, so that it offers no room far beyond the `remaining` bytes.
    pub(super) fn taper(&mut self, socket: BorrowedFd<'_>, remaining: usize) {
        let size = remaining / FIRST * FIRST + FIRST;
        if let Some(held_at) = self
            .held_at
            .as_mut()
            .filter(|held_at| size < **held_at as usize)
        {
            *held_at = size as u32;
            // TCP stalls on a buffer that holds only a segment or two, which over loopback are large.
            let socket = SockRef::from(&socket);
            if socket
                .tcp_mss()
                .is_ok_and(|segment| size >= 4 * segment as usize)
            {
                // Linux doubles the size that it is given. If this fails, the connection is broken.
                let _ = socket.set_recv_buffer_size(size / 2);
            }
        }
    }
}
