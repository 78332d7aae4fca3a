//! Spaces out the refusals of uploads.
//!
//! A refused upload has to be read and thrown away, which costs half as much as serving it. Clients
//! that retry at once would leave no CPU time for admitted uploads. So each refusal waits for the
//! earlier refusals, which takes a few milliseconds unless there are hundreds a second. If even
//! that pace is too much for the CPU, the reactor polls the refusal late, or the retries' data piles
//! up and keeps the budget full. The refusal then waits longer.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::account::{Account, Charge};
use super::usage::{Kind, UNCHARGED};
use crate::os::clock::Moment;
use crate::os::timer::Timer;

/// The delay when the waiting refusals hold a quarter of the budget. Further refusals are not
/// delayed.
const LONGEST_DELAY: Duration = Duration::from_secs(4);
/// A refusal that the reactor polls late waits again, for this many times the lateness, up to
/// `LONGEST_BACKOFF`.
const BACKOFF: u32 = 50;
const LONGEST_BACKOFF: Duration = Duration::from_secs(12);
/// An overdrawn budget makes refusals wait that long when they hold this share of it.
const CROWD: f64 = 1.0 / 16.0;

/// A delayed refusal. The future is ready when the refusal may be sent to the client.
pub struct Refusal {
    due: Moment,
    may_back_off: bool,
    timer: Timer,
    socket: Charge,
}

impl Refusal {
    /// Schedules the refusal of a client whose socket holds `in_socket` bytes meanwhile. `None` if
    /// too many refusals are waiting.
    pub(crate) fn book(account: &Arc<Account>, in_socket: usize) -> Option<Self> {
        let (budget, now) = (account.budget(), Moment::now());
        let (bytes, room) = (UNCHARGED + in_socket, budget.usage().capacity / 4);
        let due = {
            let (next, held) = &mut *budget.refusals.lock();
            *held = Some(*held + bytes).filter(|&sum| sum <= room || *held == 0)?;
            let interval = LONGEST_DELAY.mul_f64((bytes as f64 / room as f64).min(1.0));
            *next = ((*next).max(now) + interval).min(now + LONGEST_DELAY);
            *next
        };
        let (timer, socket) = (Timer::default(), account.charge(Kind::Socket, in_socket));
        Some(Self {
            due,
            may_back_off: true,
            timer,
            socket,
        })
    }

    /// No message is admitted while the budget is overdrawn, and each retry adds to it. The more
    /// clients are being refused, the longer they must stay away.
    fn backoff_for_memory(&self) -> Duration {
        let budget = self.socket.account().budget();
        let (usage, held) = (budget.usage(), budget.refusals.lock().1);
        let share = held as f64 / usage.capacity as f64;
        match usage.used() > usage.capacity {
            true => LONGEST_BACKOFF.mul_f64((share / CROWD).min(1.0)),
            false => Duration::ZERO,
        }
    }
}

impl Drop for Refusal {
    fn drop(&mut self) {
        self.socket.account().budget().refusals.lock().1 -= UNCHARGED + self.socket.bytes();
    }
}

impl Future for Refusal {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        loop {
            let (due, now) = (self.due, Moment::now());
            if now < due {
                ready!(self.timer.poll(cx, due));
            }
            if !std::mem::take(&mut self.may_back_off) {
                return Poll::Ready(());
            }
            let backoff = (now.since(due) * BACKOFF).max(self.backoff_for_memory());
            self.due = now + backoff.min(LONGEST_BACKOFF);
        }
    }
}
