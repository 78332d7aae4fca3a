//! Keeps the kernel's receive buffers in step with the memory budget, since cgroup v2 counts them.
//!
//! A client that is not being read fills its buffer. So each starts small, and grows when a large
//! message is admitted. It never shrinks: the kernel would drop what it had offered room for.

use std::os::fd::BorrowedFd;

use socket2::SockRef;

use crate::os::socket;

/// It takes a sender's first flight, and is a quarter of the kernel's default.
pub(crate) const FIRST_RECEIVE_BUFFER: usize = 32 * 1024;
/// How much of an admitted message a socket takes at once. The kernel grows it from there.
const HEAD_START: usize = 512 * 1024;
/// The same for a socket that is not to grow.
const HELD: usize = 128 * 1024;

#[derive(Default)]
pub(super) struct ReceiveBuffer {
    /// Bosun has stopped the kernel's tuning, which `BOSUN_RECV_BUFFER` had not.
    is_held: bool,
}

impl ReceiveBuffer {
    /// The most that the kernel holds of input that is not being read.
    pub(super) fn size(socket: BorrowedFd<'_>) -> usize {
        SockRef::from(&socket).recv_buffer_size().unwrap_or(0)
    }

    #[inline]
    pub(super) fn is_held(&self) -> bool {
        self.is_held
    }

    /// Makes room for `bytes` of a message. `must_stay_small` if the connection's next message is
    /// likely to wait, and the client cannot be sent to a new connection for it.
    pub(super) fn expect(&mut self, socket: BorrowedFd<'_>, bytes: usize, must_stay_small: bool) {
        if std::mem::take(&mut self.is_held) {
            socket::tune_receive_buffer(socket, true);
        }
        socket::expect_bytes(
            socket,
            bytes.min(if must_stay_small { HELD } else { HEAD_START }),
        );
        if must_stay_small {
            self.hold(socket);
        }
    }

    /// Stops it from growing.
    pub(super) fn hold(&mut self, socket: BorrowedFd<'_>) {
        self.is_held |= socket::tune_receive_buffer(socket, false);
    }
}
