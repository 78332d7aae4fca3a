//! One connection's part of the budget, and the guards that hold it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use super::budget::{Budget, Kind};
use super::policy::{Pressure, SMALL_MESSAGE, Usage};
use crate::os::clock::Moment;

/// A connection that holds no more than this is refused last.
const LIGHT_CONNECTION: usize = 192 * 1024;
/// Decoding the largest message takes less.
const LONGEST_TURN: Duration = Duration::from_secs(1);

pub(crate) struct Account {
    budget: Arc<Budget>,
    worker: usize,
    /// Indexed by [`Kind`].
    held: [AtomicUsize; 2],
}

impl Account {
    pub(crate) fn new(budget: &Arc<Budget>, worker: usize) -> Arc<Self> {
        Arc::new(Self {
            budget: Arc::clone(budget),
            worker,
            held: Default::default(),
        })
    }

    #[inline]
    pub(crate) fn budget(&self) -> &Budget {
        &self.budget
    }

    #[inline]
    pub(crate) fn pressure(&self) -> Pressure {
        self.budget.usage().pressure()
    }

    #[inline]
    pub(crate) fn is_light(&self) -> bool {
        let held = self.held.iter().map(|bytes| bytes.load(Relaxed));
        held.sum::<usize>() <= LIGHT_CONNECTION
    }

    /// Whether this connection may start another request, which `may_wait` for its peer.
    #[inline]
    pub(crate) fn admits_request(&self, may_wait: bool) -> bool {
        let usage = self.budget.usage();
        usage.admits(false, may_wait) || usage.admits(self.is_light(), may_wait)
    }

    /// Whether a request may start whose answer, of any size, cannot be refused later.
    #[inline]
    pub(crate) fn is_within_budget(&self) -> bool {
        self.budget.usage().admits(false, false)
    }

    #[inline]
    pub(crate) fn charge(self: &Arc<Self>, kind: Kind, bytes: usize) -> Charge {
        let mut charge = Charge {
            account: Arc::clone(self),
            kind,
            bytes: 0,
        };
        charge.set(bytes);
        charge
    }

    /// A charge for a message that is about to be decoded, if there is room now.
    pub(crate) fn try_charge(self: &Arc<Self>, bytes: usize) -> Option<Charge> {
        let must_yield = bytes >= self.budget.step() && self.budget.turn.try_lock().is_err();
        (!must_yield).then(|| self.charge_if_room(bytes))?
    }

    /// The same for a message that is too late to refuse. Other large ones are refused while it
    /// waits a little for room, and then it is charged regardless.
    pub(crate) async fn charge_in_turn(self: &Arc<Self>, bytes: usize) -> Charge {
        if let Some(charge) = self.try_charge(bytes) {
            return charge;
        }
        let _turn = self.budget.turn.lock().await;
        let limit = Moment::now() + LONGEST_TURN;
        while Moment::now() < limit {
            match self.charge_if_room(bytes) {
                Some(charge) => return charge,
                None => tokio::time::sleep(LONGEST_TURN / 200).await,
            }
        }
        self.charge(Kind::Payload, bytes)
    }

    fn charge_if_room(self: &Arc<Self>, bytes: usize) -> Option<Charge> {
        // A charge for bytes that do not exist yet would hide as much of the process's other memory.
        let capacity = self.budget.capacity_before(bytes);
        let may_decode = |more| {
            Usage {
                capacity,
                ..self.budget.usage()
            }
            .may_decode(more)
        };
        let charge = may_decode(bytes).then(|| self.charge(Kind::Payload, bytes));
        // Another reactor may have taken the same room.
        charge.filter(|_| may_decode(0))
    }
}

/// Counts bytes against the budget until it is dropped.
#[must_use = "dropping the charge stops counting the bytes"]
pub(crate) struct Charge {
    account: Arc<Account>,
    kind: Kind,
    bytes: usize,
}

impl Charge {
    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub(crate) fn set(&mut self, bytes: usize) {
        let change = bytes.wrapping_sub(std::mem::replace(&mut self.bytes, bytes));
        if change != 0 {
            let account = &self.account;
            account.held[self.kind as usize].fetch_add(change, Relaxed);
            account
                .budget
                .add(account.worker, self.kind, change as isize);
        }
    }

    #[inline]
    pub(crate) fn grow_to(&mut self, bytes: usize) {
        self.set(self.bytes.max(bytes));
    }
}

impl Drop for Charge {
    #[inline]
    fn drop(&mut self) {
        self.set(0);
    }
}

/// The charge for a message that arrives in pieces, which waits for room before it grows.
pub(crate) struct Reservation {
    charge: Charge,
    /// Given when it first finds no room.
    id: u64,
    is_waiting: bool,
}

impl Reservation {
    #[inline]
    pub(crate) fn new(account: &Arc<Account>) -> Self {
        Self {
            charge: account.charge(Kind::Payload, 0),
            id: Budget::NOBODY,
            is_waiting: false,
        }
    }

    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.charge.bytes
    }

    /// Another charge covers the bytes from now on. An overdraft lasts until that ends too.
    pub(crate) fn hand_over(&mut self) {
        self.charge.set(0);
    }

    /// Waits for room to hold `bytes` of a message that will come to `size`.
    ///
    /// Each byte takes `copies` bytes of memory, as when it is both buffered and decoded.
    #[inline]
    pub(crate) fn poll_grow(
        &mut self,
        cx: &mut Context<'_>,
        bytes: usize,
        size: usize,
        copies: usize,
    ) -> Poll<()> {
        let Charge { account, .. } = &self.charge;
        let has_room = if bytes * copies <= self.charge.bytes {
            true
        } else if size <= SMALL_MESSAGE {
            account.admits_request(false)
        } else {
            let held = account.held[Kind::Payload as usize].load(Relaxed);
            let siblings = held.saturating_sub(self.charge.bytes);
            let remaining = size
                .saturating_mul(copies)
                .saturating_sub(self.charge.bytes);
            let usual = account.budget.usual_message * copies;
            account.budget.usage().may_read(remaining, usual, siblings)
        };
        if !has_room && !self.overdraw_or_wait(cx) {
            return Poll::Pending;
        }
        self.stop_waiting();
        self.charge.grow_to(bytes * copies);
        Poll::Ready(())
    }

    #[cold]
    fn overdraw_or_wait(&mut self, cx: &mut Context<'_>) -> bool {
        let budget = &self.charge.account.budget;
        if self.id == Budget::NOBODY {
            self.id = budget.new_id();
        }
        let has_overdraft = budget.try_overdraft(self.id);
        if !has_overdraft {
            budget.wait(self.id, cx.waker());
            self.is_waiting = true;
        }
        has_overdraft
    }

    #[inline]
    fn stop_waiting(&mut self) {
        if std::mem::take(&mut self.is_waiting) {
            self.charge.account.budget.stop_waiting(self.id);
        }
    }
}

impl Drop for Reservation {
    #[inline]
    fn drop(&mut self) {
        self.charge.set(0);
        if self.id != Budget::NOBODY {
            if !self.is_waiting {
                self.charge.account.budget.last_turnover.set(Moment::now());
            }
            self.stop_waiting();
            self.charge.account.budget.return_overdraft(self.id);
        }
    }
}

#[cfg(test)]
mod tests;
