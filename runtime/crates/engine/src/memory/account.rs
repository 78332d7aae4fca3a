//! One connection's account with the memory budget, and the guard that charges bytes to the
//! account.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::budget::{Budget, OutOfMemory, Shortage};
use super::usage::{Kind, SMALL_MESSAGE, UNCHARGED};

/// A connection that holds no more than a small request, its response and their buffers is refused
/// last.
const LIGHT_CONNECTION: usize = 3 * SMALL_MESSAGE;

pub struct Account {
    budget: Arc<Budget>,
    worker: usize,
    held: AtomicUsize,
    /// The cost of the connection's large messages that have been admitted.
    pub(super) reserved: AtomicUsize,
    /// How many of the connection's large messages are waiting.
    pub(super) waiters: AtomicUsize,
}

impl Account {
    pub(crate) fn new(budget: &Arc<Budget>, worker: usize) -> Arc<Self> {
        Arc::new(Self {
            budget: Arc::clone(budget),
            worker,
            held: 0.into(),
            reserved: 0.into(),
            waiters: 0.into(),
        })
    }

    pub fn budget(&self) -> &Arc<Budget> {
        &self.budget
    }

    pub(crate) fn held(&self) -> usize {
        self.held.load(Relaxed)
    }

    /// Whether one of the connection's large messages has been admitted, and must be read at full
    /// speed.
    pub fn has_transfer(&self) -> bool {
        self.reserved() > 0
    }

    pub fn reserved(&self) -> usize {
        self.reserved.load(Relaxed)
    }

    pub fn waiters(&self) -> usize {
        self.waiters.load(Relaxed)
    }

    /// Whether this connection may start another request. `may_wait` means that the request can
    /// keep its stream open while it waits for the peer.
    pub fn admits_request(&self, may_wait: bool) -> bool {
        let usage = self.budget.usage();
        (usage.fits_margin(0) && (!may_wait || usage.has_room_for_streams()))
            || (self.held() <= LIGHT_CONNECTION && !usage.is_full())
    }

    /// Fails if use is above the budget's ceiling. The caller must then drop the data that it
    /// holds, or the kernel may kill the process.
    pub(crate) fn check_ceiling(&self) -> Result<(), OutOfMemory> {
        if self
            .budget
            .fits_once_trimmed(|usage| usage.is_below_ceiling())
        {
            return Ok(());
        }
        self.budget.note(Shortage::Cancelled);
        Err(OutOfMemory)
    }

    /// Whether this connection may start a health check, which has priority over all other work.
    pub fn admits_check(&self) -> bool {
        self.budget.usage().is_below_ceiling() || self.held() <= UNCHARGED
    }

    pub fn charge(self: &Arc<Self>, kind: Kind, bytes: usize) -> Charge {
        let mut charge = Charge {
            account: Arc::clone(self),
            kind,
            bytes: 0,
        };
        charge.set(bytes);
        charge
    }
}

impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Account").field(&self.held()).finish()
    }
}

/// Counts bytes against the budget until the charge is dropped.
#[must_use = "dropping the charge stops counting the bytes"]
pub struct Charge {
    account: Arc<Account>,
    kind: Kind,
    bytes: usize,
}

impl Charge {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn set(&mut self, bytes: usize) {
        let change = bytes.wrapping_sub(std::mem::replace(&mut self.bytes, bytes));
        if change != 0 {
            let account = &self.account;
            account.held.fetch_add(change, Relaxed);
            account
                .budget
                .add(account.worker, self.kind, change as isize);
        }
    }

    pub fn grow_to(&mut self, bytes: usize) {
        self.set(self.bytes.max(bytes));
    }

    /// Grows the charge for data that flow control cannot hold back, such as a response. Fails if
    /// use is above the budget's ceiling.
    pub fn try_grow_to(&mut self, bytes: usize) -> Result<(), OutOfMemory> {
        if bytes > self.bytes.max(UNCHARGED) {
            self.account.check_ceiling()?;
        }
        self.grow_to(bytes);
        Ok(())
    }

    pub(super) fn account(&self) -> &Arc<Account> {
        &self.account
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}
