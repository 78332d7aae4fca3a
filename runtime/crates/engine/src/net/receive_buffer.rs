//! Keeps the kernel's receive buffers in step with the memory budget, since cgroup v2 counts them.
//!
//! A client that is not being read fills its buffer. So each starts small, and grows when a large
//! message is admitted. It never shrinks: the kernel would drop what it had offered room for.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use crate::os::socket;

/// It takes a sender's first flight, and is a quarter of the kernel's default.
pub const FIRST_RECEIVE_BUFFER: usize = 32 * 1024;
/// How much of an admitted message a socket takes at once. The kernel grows it from there.
const HEAD_START: usize = 512 * 1024;
/// The same for one whose next message is likely to wait, and whose client cannot be sent to a new
/// connection for it.
pub(super) const HELD: usize = 128 * 1024;
/// Full speed, in bytes a second. HTTP/2's widest window gives as much at a round trip of 20 ms.
const FULL_SPEED: f64 = 100e6;

/// How much a socket may take at once, for its buffer to stay within `room`. `None` if that
/// would slow its link.
pub(super) fn within(room: usize, round_trip: Option<Duration>) -> Option<usize> {
    // A buffer is twice the size of its data.
    let most = (room / 5 * 2).clamp(FIRST_RECEIVE_BUFFER / 2, HEAD_START);
    (FULL_SPEED * round_trip?.as_secs_f64() <= most as f64).then_some(most)
}

#[derive(Default)]
pub(super) struct ReceiveBuffer {
    /// Bosun has stopped the kernel's tuning, which `BOSUN_RECV_BUFFER` had not.
    is_held: bool,
}

impl ReceiveBuffer {
    #[inline]
    pub(super) fn is_held(&self) -> bool {
        self.is_held
    }

    /// Makes room for `bytes` of a message. With a `most`, it grows no further than to take that.
    pub(super) fn expect(&mut self, socket: BorrowedFd<'_>, bytes: usize, most: Option<usize>) {
        if std::mem::take(&mut self.is_held) {
            socket::tune_receive_buffer(socket, true);
        }
        socket::expect_bytes(socket, bytes.min(most.unwrap_or(HEAD_START)));
        if most.is_some() {
            self.hold(socket);
        }
    }

    /// Stops it from growing.
    pub(super) fn hold(&mut self, socket: BorrowedFd<'_>) {
        self.is_held |= socket::tune_receive_buffer(socket, false);
    }
}

#[cfg(test)]
mod tests;
