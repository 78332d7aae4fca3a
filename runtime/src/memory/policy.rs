//! Who may use more memory, as pure functions of what is in use.
//!
//! Two rules share the budget out. A large message may go on being read up to a mark that rises as
//! it nears its end, so half-read messages finish and free their memory instead of blocking each
//! other. New work is refused earlier on a connection that holds much than on one that holds little.

/// A message up to this size is never held back for the sake of larger ones. It is HTTP/2's initial
/// window, so a peer may send it without asking.
pub(crate) const SMALL_MESSAGE: usize = 64 * 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Usage {
    /// The budget in force.
    pub(crate) capacity: usize,
    /// The state and buffers of connections and streams.
    pub(crate) overhead: usize,
    /// Messages, in either direction.
    pub(crate) payload: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Pressure {
    /// Buffers and windows may grow.
    Low,
    /// They stay as they are.
    Moderate,
    /// They shrink.
    High,
    /// Even small requests are refused.
    Critical,
    /// Data that a peer had permission to send is refused, since the alternative is to be killed.
    Exhausted,
}

impl Usage {
    pub(crate) fn total(&self) -> usize {
        self.overhead + self.payload
    }

    /// `count` sixteenths of the capacity.
    #[inline]
    fn mark(&self, count: usize) -> usize {
        self.capacity / 16 * count
    }

    #[inline]
    pub(crate) fn pressure(&self) -> Pressure {
        match self.total() {
            total if total <= self.mark(6) => Pressure::Low,
            total if total <= self.mark(14) => Pressure::Moderate,
            total if total <= self.mark(20) => Pressure::High,
            total if total <= self.mark(22) => Pressure::Critical,
            _ => Pressure::Exhausted,
        }
    }

    /// Whether a connection may start a request, or read a small message. A request that
    /// `may_wait` for its peer holds its stream for any time, so those get the least room.
    #[inline]
    pub(crate) fn admits(&self, is_light: bool, may_wait: bool) -> bool {
        match is_light {
            true => self.total() <= self.mark(20),
            false => self.total() <= self.mark(16) && !(may_wait && self.overhead > self.mark(10)),
        }
    }

    /// Whether a decoded message may take `bytes`. It leaves room for small requests.
    pub(crate) fn may_decode(&self, bytes: usize) -> bool {
        self.total().saturating_add(bytes) <= self.mark(18)
    }

    /// Whether connections and streams themselves leave too little room for another connection.
    pub(crate) fn is_crowded(&self) -> bool {
        self.overhead > self.mark(18)
    }

    /// Whether a large message with `remaining` bytes to come may be read further.
    ///
    /// The mark runs from half of the room, with `usual` bytes or more to come, to 7/8 with none. So
    /// several messages can always finish in the room that is left. `siblings`, the other data of
    /// its connection, count twice, which keeps one connection below that half.
    pub(crate) fn may_read(&self, remaining: usize, usual: usize, siblings: usize) -> bool {
        let room = self.capacity.saturating_sub(self.overhead / 5 * 4);
        let room = room.max(self.mark(2));
        let share_to_come = (remaining as f64 / usual as f64).min(1.0);
        let margin = (room as f64 * 3.0 / 8.0 * share_to_come) as usize;
        // Assembling a message copies it, so one that is far above the usual needs twice its size.
        let needed = margin.max(remaining.saturating_mul(2));
        (self.payload + siblings).saturating_add(needed) <= room / 8 * 7
    }
}

/// The budget in force, when the process holds `unexplained` bytes that no charge accounts for.
///
/// At [`Pressure::Critical`] the process is then at 80% of `limit`. The rest is for the program's
/// code, the kernel's socket buffers, and what is allocated between two measurements.
pub(super) fn capacity(limit: usize, planned: usize, unexplained: usize) -> usize {
    let left = (limit / 5 * 4).saturating_sub(unexplained);
    // A service that fills its limit for reasons of its own still serves small requests.
    (left / 5 * 4).clamp(planned / 16, planned)
}

#[cfg(test)]
mod tests;
