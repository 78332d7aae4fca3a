//! A snapshot of the budget's use, and the rules on who may use more, as pure functions.

use std::time::Duration;

/// This much of a message is covered by the charge for its connection or stream.
pub const UNCHARGED: usize = 4 * 1024;
/// A message up to this size never waits. The size is HTTP/2's default flow-control window, so a
/// peer may send that much unasked.
pub const SMALL_MESSAGE: usize = 64 * 1024;
/// A stalled peer is cancelled for a waiter's sake only after the stall and the wait have both
/// lasted this long.
pub(super) const PATIENCE: Duration = Duration::from_secs(3);

/// What charged bytes are used for.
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
    /// The current size of the budget.
    pub capacity: usize,
    pub(super) overhead: usize,
    pub(super) payload: usize,
    pub(super) socket: usize,
    /// Reserved for bytes that will soon exist.
    pub(super) promised: usize,
    /// Reserved for the rest of slow peers' messages. Faster messages may borrow these bytes.
    pub(super) lendable: usize,
}

impl Usage {
    /// The bytes that are held or promised.
    pub fn used(&self) -> usize {
        self.overhead + self.payload + self.socket + self.promised
    }

    /// Whether there is memory to spare for buffers that are kept only for speed.
    pub fn has_plenty(&self) -> bool {
        self.used() <= self.capacity / 2
    }

    /// Whether the kernel's buffers are most of what is used.
    pub(crate) fn has_full_sockets(&self) -> bool {
        self.socket > self.used() / 2
    }

    /// Whether `bytes` more fit in the budget plus the margin for small requests and decoded
    /// messages.
    pub fn fits_margin(&self, bytes: usize) -> bool {
        self.used().saturating_add(bytes) <= self.capacity / 8 * 9
    }

    /// Whether even a connection that holds little is refused.
    pub(crate) fn is_full(&self) -> bool {
        self.used() > self.capacity / 4 * 5
    }

    /// Above this use, data that flow control cannot hold back is dropped, and its request fails.
    pub(super) fn ceiling(&self) -> usize {
        self.capacity / 2 * 3
    }

    /// Promised bytes do not count here, since they do not exist yet.
    pub(super) fn is_below_ceiling(&self) -> bool {
        self.used() - self.promised <= self.ceiling()
    }

    /// Whether there is room for a request that can keep its stream open for any time without
    /// sending a byte. Such streams must leave room for messages.
    pub(super) fn has_room_for_streams(&self) -> bool {
        self.overhead <= self.capacity / 4 * 3
    }
}

/// The size of the budget when the pod holds `unexplained` bytes that no charge accounts for.
///
/// At the ceiling, a seventh of the remaining memory stays free, for copies made between two
/// measurements.
pub(super) fn capacity(limit: usize, planned: usize, unexplained: usize) -> usize {
    let left = (limit / 16 * 15).saturating_sub(unexplained);
    (left / 7 * 4).clamp(least(planned), planned)
}

/// How many more bytes a pod that holds `held` bytes can take in.
pub(super) fn headroom(limit: usize, planned: usize, held: usize) -> usize {
    limit.saturating_sub(held).max(least(planned))
}

/// The smallest budget. With it, a service whose own data fills the memory limit still serves small
/// requests.
fn least(planned: usize) -> usize {
    planned / 32
}
