//! Timers for deadlines that move often and rarely pass.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::task::coop::unconstrained;
use tokio::time::{Sleep, sleep_until};

use super::clock::Moment;

/// A timer that costs nothing until it is first polled. When the deadline moves later, the timer is
/// left to fire early and is set again then, so a busy connection does not touch the timer wheel
/// for each request.
#[derive(Default)]
pub struct Timer(Option<(Moment, Pin<Box<Sleep>>)>);

impl Timer {
    /// Ready once `due` has passed.
    pub fn poll(&mut self, cx: &mut Context<'_>, due: Moment) -> Poll<()> {
        if due == Moment::NEVER {
            return Poll::Pending;
        }
        let (set_for, sleep) = self
            .0
            .get_or_insert_with(|| (due, Box::pin(sleep_until(due.to_instant().into()))));
        loop {
            if *set_for <= due {
                // A peer that floods the task uses up tokio's cooperative budget, which must not
                // keep the timer from firing.
                ready!(pin!(unconstrained(sleep.as_mut())).poll(cx));
                if *set_for == due {
                    return Poll::Ready(());
                }
            }
            *set_for = due;
            sleep.as_mut().reset(due.to_instant().into());
        }
    }

    /// Whether an earlier poll has arranged a wake-up for `due` or sooner. A timer that stays with
    /// one task need not be polled again while this is true.
    pub fn is_armed_for(&self, due: Moment) -> bool {
        let armed = self.0.as_ref();
        armed.is_some_and(|(set_for, sleep)| *set_for <= due && !sleep.is_elapsed())
    }
}

/// Postpones a peer's timeout until this process has read what the peer sent.
///
/// After a stall or a pause, timers fire before sockets are read. So a deadline that has passed is
/// checked once more, a moment later. The later a check runs, the longer the next check waits,
/// since the peer may have been waiting for this process.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Grace(Option<Recheck>);

#[derive(Clone, Copy, Debug)]
struct Recheck {
    of: Moment,
    at: Moment,
    count: u8,
}

impl Grace {
    pub(crate) const SHORTEST: Duration = Duration::from_millis(2);
    const LONGEST: Duration = Duration::from_secs(1);
    /// A timer this late means that the thread was not running.
    const LATE: Duration = Duration::from_millis(100);
    /// A thread that is always late must still time its peers out.
    const MAX_RECHECKS: u8 = 4;

    /// When to check the deadline `due`.
    pub(crate) fn deadline(&self, due: Moment) -> Moment {
        match self.0 {
            Some(recheck) if recheck.of == due => recheck.at,
            _ => due,
        }
    }

    /// Whether the peer has missed `due`. If not, [`deadline`](Self::deadline) is in the future.
    pub(crate) fn has_expired(&mut self, now: Moment, due: Moment) -> bool {
        let at = self.deadline(due);
        if now < at {
            return false;
        }
        let count = self.0.filter(|last| last.of == due).map_or(0, |r| r.count);
        let lateness = now.since(at);
        if count >= Self::MAX_RECHECKS || (count > 0 && lateness < Self::LATE) {
            return true;
        }
        self.0 = Some(Recheck {
            of: due,
            at: now + lateness.clamp(Self::SHORTEST, Self::LONGEST),
            count: count + 1,
        });
        false
    }
}

/// A [`Timer`] for a peer's timeout, with its `Grace`.
#[derive(Default)]
pub struct PeerTimer {
    timer: Timer,
    grace: Grace,
}

impl PeerTimer {
    /// Ready once the peer has missed `due`.
    pub fn poll(&mut self, cx: &mut Context<'_>, due: Moment) -> Poll<()> {
        loop {
            let at = self.grace.deadline(due);
            ready!(self.timer.poll(cx, at));
            if self.grace.has_expired(Moment::now().max(at), due) {
                return Poll::Ready(());
            }
        }
    }
}

#[cfg(test)]
mod tests;
