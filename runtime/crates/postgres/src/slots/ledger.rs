//! Which runtime has which of a pool's connections, and whose turn is next. It does no I/O and
//! reads no clock.
//!
//! A socket is driven by the runtime that opened it, its *home*, so only that runtime's queries use
//! it. A connection "moves" by being closed, so that another home can open one. That takes
//! milliseconds, so the rules in [`Account::deserves`] move one only for a lasting need.

use std::collections::VecDeque;
use std::time::Duration;

use bosun_engine::os::clock::Moment;

/// A waiter looks again this often, and from then on takes connections that are idle elsewhere.
pub(super) const PATIENCE: Duration = Duration::from_millis(100);
/// A home whose waiters have not looked for this long is stalled, and is given no more.
pub(super) const STALL: Duration = Duration::from_millis(250);
/// A connection that is idle for this long is not needed, and a wait that is longer than another
/// home's by this much is unfair.
const LONG: Duration = Duration::from_secs(1);

/// `H` names a home, `C` is a connection, and `W` wakes a waiter.
pub(super) struct Ledger<H, C, W> {
    cap: usize,
    accounts: Vec<Account<H, C, W>>,
    next_ticket: u64,
}

struct Account<H, C, W> {
    home: H,
    /// The connections that are idle, in use or being opened.
    owned: usize,
    /// With the time since when. The last is used first, so any that are not needed grow old.
    idle: VecDeque<(C, Moment)>,
    waiters: VecDeque<Waiter<W>>,
    last_seen: Moment,
}

struct Waiter<W> {
    ticket: u64,
    since: Moment,
    waker: W,
}

/// A place under the cap.
#[derive(Debug, PartialEq)]
pub(super) enum Grant<C> {
    Reuse(C),
    Open,
    /// Another home's connection, which must be closed first.
    Replace(C),
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    pub(crate) owned: usize,
    pub(crate) idle: usize,
    pub(crate) waiting: usize,
}

impl<H, C, W> Account<H, C, W> {
    fn longest_wait(&self, now: Moment) -> Duration {
        (self.waiters.front()).map_or(Duration::ZERO, |first| now.since(first.since))
    }

    /// Whether this home's first waiter may replace the connection that `other` has used least.
    fn deserves(&self, other: &Self, now: Moment) -> bool {
        let (waited, idle) = (self.longest_wait(now), now.since(other.idle[0].1));
        self.owned + 1 < other.owned
            || idle >= LONG
            || idle.min(waited) >= PATIENCE
            || waited >= other.longest_wait(now) + LONG
    }
}

impl<H: Clone + PartialEq, C, W> Ledger<H, C, W> {
    pub(super) fn new(cap: usize) -> Self {
        Self {
            cap,
            accounts: Vec::new(),
            next_ticket: 0,
        }
    }

    pub(super) fn counts(&self) -> Counts {
        let add = |sum: Counts, one: &Account<H, C, W>| Counts {
            owned: sum.owned + one.owned,
            idle: sum.idle + one.idle.len(),
            waiting: sum.waiting + one.waiters.len(),
        };
        self.accounts.iter().fold(Counts::default(), add)
    }

    fn account(&mut self, home: &H) -> &mut Account<H, C, W> {
        if let Some(known) = self.accounts.iter().position(|one| one.home == *home) {
            return &mut self.accounts[known];
        }
        (self.accounts).retain(|one| one.owned > 0 || !one.waiters.is_empty());
        self.accounts.push_mut(Account {
            home: home.clone(),
            owned: 0,
            idle: VecDeque::new(),
            waiters: VecDeque::new(),
            last_seen: Moment::ZERO,
        })
    }

    /// One of the home's own idle connections. A home that has any has no waiters.
    pub(super) fn reuse(&mut self, home: &H) -> Option<C> {
        Some(self.account(home).idle.pop_back()?.0)
    }

    /// Joins the home's queue, and returns a ticket with which to leave.
    pub(super) fn enqueue(&mut self, home: &H, waker: W, now: Moment) -> u64 {
        self.next_ticket += 1;
        let ticket = self.next_ticket;
        let account = self.account(home);
        account.last_seen = now;
        account.waiters.push_back(Waiter {
            ticket,
            since: now,
            waker,
        });
        ticket
    }

    /// Notes that a waiter is looking again, so its home is not stalled. Returns whether the waiter
    /// is the first in its queue.
    pub(super) fn see(&mut self, home: &H, ticket: u64, now: Moment) -> bool {
        let account = self.account(home);
        account.last_seen = now;
        (account.waiters.front()).is_some_and(|first| first.ticket == ticket)
    }

    pub(super) fn leave(&mut self, home: &H, ticket: u64) -> Option<W> {
        let waiters = &mut self.account(home).waiters;
        let place = waiters.binary_search_by_key(&ticket, |waiter| waiter.ticket);
        Some(waiters.remove(place.ok()?)?.waker)
    }

    /// Takes the waiter that has waited longest out of its queue.
    pub(super) fn remove_oldest(&mut self) -> Option<W> {
        let waiting = self.accounts.iter_mut().filter(|a| !a.waiters.is_empty());
        let oldest = waiting.min_by_key(|one| one.waiters[0].ticket)?;
        Some(oldest.waiters.pop_front()?.waker)
    }

    /// Ends a grant, with its connection if that can be used again. Returns the connection if it is
    /// one too many.
    pub(super) fn release(&mut self, home: &H, connection: Option<C>, now: Moment) -> Option<C> {
        let is_overdrawn = self.counts().owned > self.cap;
        let account = self.account(home);
        match connection {
            Some(connection) if !is_overdrawn || account.owned == 1 => {
                account.idle.push_back((connection, now));
                None
            }
            surplus => {
                account.owned -= 1;
                surplus
            }
        }
    }

    /// Serves the longest wait that can be served. Call this until it returns `None`, after a
    /// change and as time passes.
    pub(super) fn next_turn(&mut self, now: Moment) -> Option<(W, H, Grant<C>)> {
        let counts = Some(self.counts()).filter(|counts| counts.waiting > 0)?;
        let all = || self.accounts.iter().enumerate();
        let lenders = all().filter(|(_, one)| !one.idle.is_empty()).map(Some);
        let sources = lenders.chain((counts.owned < self.cap).then_some(None));
        let turns = sources.flat_map(|source| {
            all().filter_map(move |(to, account)| {
                let ticket = account.waiters.front()?.ticket;
                let cost = match source {
                    Some((from, _)) if from == to => 0,
                    _ if now.since(account.last_seen) > STALL => return None,
                    None => 1,
                    Some((_, other)) => account.deserves(other, now).then_some(2)?,
                };
                Some((ticket, cost, to, source.map(|(from, _)| from)))
            })
        });
        let (_, _, to, from) = turns.min()?;
        let grant = match from {
            Some(from) if from == to => Grant::Reuse(self.accounts[to].idle.pop_back()?.0),
            Some(from) => {
                self.accounts[from].owned -= 1;
                Grant::Replace(self.accounts[from].idle.pop_front()?.0)
            }
            None => Grant::Open,
        };
        let account = &mut self.accounts[to];
        account.owned += usize::from(from != Some(to));
        let waker = account.waiters.pop_front()?.waker;
        Some((waker, account.home.clone(), grant))
    }

    /// If this home has no connection, the home that has most.
    pub(super) fn shut_out_by(&mut self, home: &H) -> Option<H> {
        let has_none = self.account(home).owned == 0;
        let richest = self.accounts.iter().max_by_key(|one| one.owned)?;
        has_none.then(|| richest.home.clone())
    }

    /// Lets the first waiter of a home that has no connection open one beyond the cap. This is for
    /// when a stalled home holds the connections. That home pays back as it releases them.
    pub(super) fn overdraw(&mut self, home: &H) -> Option<W> {
        let is_bounded = self.counts().owned + 1 < self.cap + self.accounts.len();
        let account = Some(self.account(home)).filter(|own| own.owned == 0 && is_bounded)?;
        let waiter = account.waiters.pop_front()?;
        account.owned = 1;
        Some(waiter.waker)
    }

    /// Grants the idle connections that `is_due` picks, given how long each has been idle.
    pub(super) fn take_idle(
        &mut self,
        now: Moment,
        mut is_due: impl FnMut(&C, Duration) -> bool,
    ) -> Vec<(H, C)> {
        let mut taken = Vec::new();
        for account in &mut self.accounts {
            for (connection, since) in std::mem::take(&mut account.idle) {
                match is_due(&connection, now.since(since)) {
                    true => taken.push((account.home.clone(), connection)),
                    false => account.idle.push_back((connection, since)),
                }
            }
        }
        taken
    }
}

#[cfg(test)]
mod tests;
