//! Spaces out the refusals of uploads.
//!
//! A refused upload has to be read and thrown away, which costs half as much as serving it. Clients
//! that retry at once would leave no time for those that have been admitted. So a refusal waits for
//! those before it, which is no time at all unless there are hundreds a second.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use super::account::{Account, Charge};
use super::usage::{Kind, UNCHARGED};
use crate::os::clock::Moment;
use crate::os::timer::Timer;

/// The wait when the refusals that are waiting hold a quarter of the budget. Further ones do not wait.
pub(crate) const LONGEST_DELAY: Duration = Duration::from_secs(4);

/// Ready when the client may be told.
pub(crate) struct Refusal {
    due: Moment,
    timer: Timer,
    _socket: Charge,
}

impl Refusal {
    /// For a client whose socket holds `in_socket` bytes meanwhile. `None` if too many are waiting.
    pub(crate) fn book(account: &Arc<Account>, in_socket: usize) -> Option<Box<Self>> {
        let (budget, now) = (account.budget(), Moment::now());
        let share = (UNCHARGED + in_socket) as f64 / (budget.usage().capacity / 4) as f64;
        let mut next = budget.next_refusal.lock();
        let due = now.max(*next);
        if due.since(now) >= LONGEST_DELAY {
            return None;
        }
        *next = due + LONGEST_DELAY.mul_f64(share.min(1.0));
        drop(next);
        Some(Box::new(Self {
            due,
            timer: Timer::default(),
            _socket: account.charge(Kind::Socket, in_socket),
        }))
    }
}

impl Future for Refusal {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        match self.due {
            due if due <= Moment::now() => Poll::Ready(()),
            due => self.timer.poll(cx, due),
        }
    }
}
