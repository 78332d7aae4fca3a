//! Tells a flood of frames from a burst.
//!
//! The h2 crate's three defences count resets and small frames up to a fixed number, which an honest
//! client reaches after a pause or over a long life. This one rule takes their place, and covers
//! every other kind of frame too: a peer may send only so many frames a second that lead to no work.

use std::time::Duration;

use bosun_engine::os::clock::Moment;

/// How many frames that lead to no work a client may send in a burst. A client that cancels a
/// thousand calls at once sends a fifth of this.
const BURST: usize = 20_000;
/// The time in which the allowance regains one frame.
const PER_FRAME: Duration = Duration::from_micros(500);
/// The frames that a response justifies: its request's, and the acknowledgements of its headers.
pub(super) const PER_RESPONSE: usize = 8;

/// The frames that sending `bytes` justifies: window updates, and pings that measure the link.
pub(super) fn for_sent(bytes: usize) -> usize {
    4 + bytes / 512
}

/// The frames that were justified by carrying `bytes` to handlers. A gRPC message has five or more.
pub(super) fn for_delivered(frames: usize, bytes: usize) -> usize {
    (2 * frames).min(bytes / 2)
}

pub(super) struct Flood {
    /// Frames that nothing has justified.
    debt: usize,
    forgiven: Moment,
}

impl Flood {
    pub(super) fn new(now: Moment) -> Self {
        Self {
            debt: 0,
            forgiven: now,
        }
    }

    /// Takes the `frames` of one turn, and says whether the peer is flooding.
    pub(super) fn is_flooding(
        &mut self,
        frames: usize,
        justified: usize,
        now: impl FnOnce() -> Moment,
    ) -> bool {
        self.debt = (self.debt + frames).saturating_sub(justified);
        if self.debt > BURST {
            let now = now();
            let passed = now.since(std::mem::replace(&mut self.forgiven, now));
            self.debt = (self.debt).saturating_sub(passed.div_duration_f64(PER_FRAME) as usize);
        }
        self.debt > BURST
    }
}

#[cfg(test)]
mod tests;
