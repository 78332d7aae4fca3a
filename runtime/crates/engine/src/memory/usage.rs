//! What is in use, and who may use more, as pure functions.

use std::time::Duration;

/// This much of a message is covered by the charge for its connection or stream.
pub const UNCHARGED: usize = 4 * 1024;
/// A message up to this size never waits. It is HTTP/2's default window, so a peer may send it
/// without asking.
pub const SMALL_MESSAGE: usize = 64 * 1024;
/// How long a peer must have been stalled, and a waiter waiting, before one is cancelled for the other.
pub(super) const PATIENCE: Duration = Duration::from_secs(3);

/// What charged bytes are.
#[derive(Clone, Copy)]
pub enum Kind {
    /// The state and buffers of a connection or a stream.
    Overhead,
    /// Messages, in either direction.
    Payload,
    /// The kernel's buffers, which the process's resident memory leaves out.
    Socket,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// The budget in force.
    pub capacity: usize,
    pub(super) overhead: usize,
    pub(super) payload: usize,
    pub(super) socket: usize,
    /// Reserved for bytes that will soon exist.
    pub(super) promised: usize,
    /// Reserved for the rest of slow peers' messages. Faster ones may borrow it.
    pub(super) lendable: usize,
}

impl Usage {
    /// What is held, or is about to be.
    #[inline]
    pub fn used(&self) -> usize {
        self.overhead + self.payload + self.socket + self.promised
    }

    /// Whether buffers may be kept for the sake of speed alone.
    #[inline]
    pub fn has_plenty(&self) -> bool {
        self.used() <= self.capacity / 2
    }

    /// Whether the kernel's buffers are most of what is used.
    #[inline]
    pub(crate) fn has_full_sockets(&self) -> bool {
        self.socket > self.used() / 2
    }

    /// Whether a small request may start, or a message be decoded, that takes `bytes`.
    #[inline]
    pub fn fits_margin(&self, bytes: usize) -> bool {
        self.used().saturating_add(bytes) <= self.capacity / 8 * 9
    }

    /// Whether even a connection that holds little is refused.
    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.used() > self.capacity / 4 * 5
    }

    /// Past this, data that nobody could hold back is dropped, with its request.
    pub(super) fn ceiling(&self) -> usize {
        self.capacity / 2 * 3
    }

    /// Only the bytes that exist count.
    #[inline]
    pub(super) fn is_below_ceiling(&self) -> bool {
        self.used() - self.promised <= self.ceiling()
    }

    /// Whether a request may start that can keep its stream for any time without sending a byte.
    /// Such streams must leave room for messages.
    #[inline]
    pub(super) fn has_room_for_streams(&self) -> bool {
        self.overhead <= self.capacity / 4 * 3
    }
}

/// The budget in force, when the pod holds `unexplained` bytes that no charge accounts for.
///
/// At the ceiling a seventh of what is left stays free, for copies made between two measurements.
pub(super) fn capacity(limit: usize, planned: usize, unexplained: usize) -> usize {
    let left = (limit / 16 * 15).saturating_sub(unexplained);
    (left / 7 * 4).clamp(least(planned), planned)
}

/// What a pod that has `held` bytes can still take in.
#[inline]
pub(super) fn headroom(limit: usize, planned: usize, held: usize) -> usize {
    limit.saturating_sub(held).max(least(planned))
}

/// A service that fills its limit for reasons of its own still serves small requests with this much.
fn least(planned: usize) -> usize {
    planned / 32
}
