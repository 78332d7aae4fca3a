//! When a connection may be read, as a pure state machine.
//!
//! The h2 crate reads until the socket is empty, and keeps all that it has read. It also replies to
//! some frames by itself, whether or not the client reads the replies. The gate bounds both the
//! reading and the replies.

/// The bytes that one turn may read. The bytes of an admitted message may count for less.
const TURN: usize = 64 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reading {
    /// This turn may read this much more.
    Allowed(usize),
    /// The socket is empty and will wake the task, or the turn's reading is over.
    Waiting,
    /// The turn has read its allowance. The socket may hold more, for which no wake-up will come.
    Spent,
}

#[derive(Debug)]
pub(super) struct Gate {
    reading: Reading,
    /// The frames read since writes became blocked, other than handlers' data. Each may have left
    /// an answer queued.
    unanswered: usize,
    /// Too many replies may be queued, so reading has stopped until the next flush.
    is_stopped: bool,
}

impl Gate {
    /// The handshake has one turn's allowance.
    pub(super) fn new() -> Self {
        Self {
            reading: Reading::Allowed(TURN),
            unanswered: 0,
            is_stopped: false,
        }
    }

    /// `delivered` of the frames read so far have turned out to be handlers' data.
    pub(super) fn begin_turn(&mut self, delivered: usize) {
        self.reading = Reading::Allowed(TURN);
        self.unanswered = self.unanswered.saturating_sub(delivered);
    }

    pub(super) fn may_read(&mut self, most_unanswered: usize) -> bool {
        match self.reading {
            Reading::Allowed(_) if self.unanswered < most_unanswered => return true,
            Reading::Allowed(TURN) => (self.reading, self.is_stopped) = (Reading::Waiting, true),
            // Only the next turn knows which of this one's frames went to handlers.
            Reading::Allowed(_) => self.reading = Reading::Spent,
            Reading::Waiting | Reading::Spent => {}
        }
        false
    }

    /// A read has brought `cost` bytes, and `unanswered` frames whose answers cannot be written now.
    pub(super) fn has_read(&mut self, cost: usize, unanswered: usize) {
        self.unanswered += unanswered;
        self.reading = match self.reading {
            Reading::Allowed(left) if left > cost => Reading::Allowed(left - cost),
            _ => Reading::Spent,
        };
    }

    pub(super) fn found_empty(&mut self) {
        self.reading = Reading::Waiting;
    }

    /// Says whether the task must give itself another turn.
    pub(super) fn end_reading(&mut self) -> bool {
        std::mem::replace(&mut self.reading, Reading::Waiting) == Reading::Spent
    }

    pub(super) fn unanswered(&self) -> usize {
        self.unanswered
    }

    /// Every answer has been written. Says whether the task must give itself another turn.
    pub(super) fn flushed(&mut self) -> bool {
        self.unanswered = 0;
        std::mem::take(&mut self.is_stopped)
    }
}

#[cfg(test)]
mod tests;
