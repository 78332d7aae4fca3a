//! Keeps the kernel's receive buffers in step with the memory budget, since cgroup v2 counts those
//! buffers.
//!
//! A client whose socket is not being read fills the socket's buffer. So each buffer starts small,
//! and grows when a large message is admitted. A buffer never shrinks: the kernel would drop data
//! for which it had already advertised a window.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use crate::os::socket;

/// A new socket's receive buffer. It holds TCP's initial window, and is a quarter of the kernel's
/// default.
pub const FIRST_RECEIVE_BUFFER: usize = 32 * 1024;
/// How much of an admitted message a socket takes at once. The kernel grows the buffer from there.
const HEAD_START: usize = 512 * 1024;
/// Replaces `HEAD_START` for a connection whose next message is likely to wait, and whose client
/// cannot be asked to reconnect.
pub(super) const HELD: usize = 128 * 1024;
/// Full speed, in bytes a second. HTTP/2's widest window gives as much at a round trip of 20 ms.
const FULL_SPEED: f64 = 100e6;

/// How much a socket may take at once, for its buffer to stay within `room`. `None` if such a limit
/// would slow the transfer at this round-trip time.
pub(super) fn within(room: usize, round_trip: Option<Duration>) -> Option<usize> {
    // The kernel's buffer takes twice the size of the data in it.
    let most = (room / 5 * 2).clamp(FIRST_RECEIVE_BUFFER / 2, HEAD_START);
    (FULL_SPEED * round_trip?.as_secs_f64() <= most as f64).then_some(most)
}

#[derive(Default)]
pub(super) struct ReceiveBuffer {
    /// Bosun has turned off the kernel's auto-tuning, and so must turn it on again. This is never
    /// set if `BOSUN_RECV_BUFFER` fixes the size.
    is_held: bool,
}

impl ReceiveBuffer {
    pub(super) fn is_held(&self) -> bool {
        self.is_held
    }

    /// Makes room for `bytes` of a message. With `most`, the buffer grows only enough to hold that
    /// many bytes.
    pub(super) fn expect(&mut self, socket: BorrowedFd<'_>, bytes: usize, most: Option<usize>) {
        if std::mem::take(&mut self.is_held) {
            socket::tune_receive_buffer(socket, true);
        }
        socket::expect_bytes(socket, bytes.min(most.unwrap_or(HEAD_START)));
        if most.is_some() {
            self.hold(socket);
        }
    }

    /// Stops the buffer from growing.
    pub(super) fn hold(&mut self, socket: BorrowedFd<'_>) {
        self.is_held |= socket::tune_receive_buffer(socket, false);
    }
}

#[cfg(test)]
mod tests;
