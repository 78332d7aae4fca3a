//! The messages that wait for memory and those that have been admitted, as a pure state machine.

use std::collections::BTreeMap;
use std::task::Waker;
use std::time::Duration;

use foldhash::HashMap;

use super::usage::{PATIENCE, Usage};
use crate::os::clock::Moment;

/// A waiter is refused after this long.
pub const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// The kinds of waiter. Each kind is admitted in its order of arrival, and holds up no other kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Need {
    /// A large message, which may borrow memory that is reserved for slow peers.
    Message,
    /// A large message whose peer has proved slow. It may not borrow, since it would not return the
    /// memory in time.
    SlowMessage,
    /// A response of unknown size: to an outbound call, or to a request that cannot be refused.
    Request,
}

pub(super) struct Waiter {
    pub(super) need: Need,
    /// Tells one connection from another.
    pub(super) connection: usize,
    pub(super) cost: usize,
    /// The most bytes that the waiter's buffers hold while it waits.
    pub(super) buffers: usize,
    pub(super) since: Moment,
    pub(super) waker: Waker,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Status {
    Waiting,
    Admitted {
        /// Some of the holder's memory is also reserved for slow peers.
        is_borrowed: bool,
    },
    Refused,
}

struct Holder {
    connection: usize,
    /// The bytes that the holder adds to its connection's entry in `shares`.
    share: usize,
    is_borrowed: bool,
    is_slow: bool,
}

/// The waiters that one call of [`Queue::admit`] has admitted.
#[derive(Default)]
pub(super) struct Admissions {
    /// The sum of those waiters' costs.
    pub(super) bytes: usize,
    pub(super) wakers: Vec<Waker>,
}

#[derive(Default)]
pub(super) struct Queue {
    last_id: u64,
    waiters: BTreeMap<u64, Waiter>,
    /// The sum of the waiters' buffers.
    buffers: usize,
    holders: HashMap<u64, Holder>,
    /// How many holders have a peer that is not slow, and so will free their memory soon.
    prompt_holders: usize,
    /// The bytes admitted for each connection.
    shares: HashMap<usize, usize>,
}

impl Queue {
    pub(super) fn len(&self) -> usize {
        self.waiters.len()
    }

    pub(super) fn admitted(&self) -> usize {
        self.holders.len()
    }

    pub(super) fn buffers(&self) -> usize {
        self.buffers
    }

    /// Adds a waiter, and returns its id. Call [`admit`](Self::admit) and then
    /// [`update`](Self::update) next.
    pub(super) fn push(&mut self, waiter: Waiter) -> u64 {
        self.last_id += 1;
        self.buffers += waiter.buffers;
        self.waiters.insert(self.last_id, waiter);
        self.last_id
    }

    /// Notes that waiter `id` now holds up to `buffers` bytes. Returns the wakers of the waiters
    /// that are refused as a result.
    ///
    /// All waiters together may hold `room` bytes. Beyond that, the newest waiters are refused.
    pub(super) fn update(
        &mut self,
        id: u64,
        buffers: usize,
        waker: &Waker,
        room: usize,
    ) -> Vec<Waker> {
        let Some(waiter) = self.waiters.get_mut(&id) else {
            return Vec::new();
        };
        waiter.waker.clone_from(waker);
        let growth = buffers.saturating_sub(waiter.buffers);
        waiter.buffers += growth;
        self.buffers += growth;
        // If the room has shrunk, the excess is refused gradually: two bytes for each new byte.
        let excess = self.buffers.saturating_sub(room).min(2 * growth);
        let (target, mut refused) = (self.buffers - excess, Vec::new());
        while self.buffers > target
            && self.waiters.len() > 1
            && let Some(&newest) = self.waiters.keys().next_back()
        {
            refused.extend(self.take_waiter(newest));
        }
        refused
    }

    pub(super) fn status(&self, id: u64) -> Status {
        match self.holders.get(&id) {
            Some(&Holder { is_borrowed, .. }) => Status::Admitted { is_borrowed },
            None if self.waiters.contains_key(&id) => Status::Waiting,
            None => Status::Refused,
        }
    }

    /// Admits the waiters that are next in line and fit in the budget.
    pub(super) fn admit(&mut self, mut usage: Usage, now: Moment) -> Admissions {
        let mut admitted = Admissions::default();
        let mut order = Vec::from_iter(self.waiters.iter().map(|(&id, one)| (id, one.need)));
        // Requests that have waited this long are behind responses that no client reads, and may
        // come from the same clients. The newest requests then go first, so that a request with a
        // small response gets through.
        if self.is_overdue(now) {
            order.sort_by_key(|&(id, need)| if need == Need::Request { !id } else { id });
        }
        let mut is_blocked = [false; 3];
        for (id, need) in order {
            if is_blocked[need as usize] {
                continue;
            }
            let (connection, cost) = (self.waiters[&id].connection, self.waiters[&id].cost);
            // One connection's streams must not keep all other connections waiting.
            if (self.shares.get(&connection)).is_some_and(|&share| share >= usage.capacity / 2) {
                continue;
            }
            if !self.fits(need, cost, &usage) {
                is_blocked[need as usize] = true;
                continue;
            }
            usage.promised += cost;
            let holder = Holder {
                connection,
                share: cost,
                is_borrowed: usage.lendable > 0 && usage.used() + usage.lendable > usage.capacity,
                is_slow: false,
            };
            *self.shares.entry(connection).or_default() += cost;
            self.prompt_holders += 1;
            self.holders.insert(id, holder);
            admitted.bytes += cost;
            admitted.wakers.extend(self.take_waiter(id));
        }
        admitted
    }

    fn fits(&self, need: Need, cost: usize, usage: &Usage) -> bool {
        // With no fast transfer under way, waiting would free nothing. So one waiter may exceed the
        // capacity, up to the ceiling.
        let more = match self.prompt_holders {
            0 if usage.used() + cost <= usage.ceiling() => 0,
            _ => cost,
        };
        let (used, booked) = (usage.used() + more, usage.used() + usage.lendable + cost);
        match need {
            // Slow messages and the messages that borrow from them may all complete at once.
            Need::Message => used <= usage.capacity && (more == 0 || booked <= usage.ceiling()),
            Need::SlowMessage if usage.lendable == 0 => used <= usage.capacity,
            Need::SlowMessage => booked <= usage.capacity,
            Need::Request => used <= usage.capacity,
        }
    }

    /// The holder's peer is slow, so only the `held` bytes count in its connection's share.
    pub(super) fn slowed(&mut self, id: u64, held: usize) {
        if let Some(holder) = self.holders.get_mut(&id).filter(|holder| !holder.is_slow) {
            let unused = holder.share.saturating_sub(held.max(1));
            (holder.is_slow, holder.share) = (true, holder.share - unused);
            self.prompt_holders -= 1;
            *self.shares.entry(holder.connection).or_default() -= unused;
        }
    }

    /// Removes waiter or holder `id`, and returns whether it had been admitted.
    pub(super) fn remove(&mut self, id: u64) -> bool {
        self.take_waiter(id);
        let Some(holder) = self.holders.remove(&id) else {
            return false;
        };
        self.prompt_holders -= usize::from(!holder.is_slow);
        let share = self.shares.entry(holder.connection).or_default();
        *share -= holder.share;
        if *share == 0 {
            self.shares.remove(&holder.connection);
        }
        true
    }

    /// Refuses the waiters that have waited for [`LONGEST_WAIT`], and returns their wakers.
    pub(super) fn expire(&mut self, now: Moment) -> Vec<Waker> {
        let mut expired = Vec::new();
        while let Some((&id, oldest)) = self.waiters.first_key_value()
            && now.since(oldest.since) >= LONGEST_WAIT
        {
            expired.extend(self.take_waiter(id));
        }
        expired
    }

    /// The sum of the waiters' costs if the oldest has waited for [`PATIENCE`], and otherwise zero.
    pub(super) fn overdue_bytes(&self, now: Moment) -> usize {
        match self.is_overdue(now) {
            true => self.waiters.values().map(|waiter| waiter.cost).sum(),
            false => 0,
        }
    }

    fn is_overdue(&self, now: Moment) -> bool {
        let oldest = self.waiters.values().next();
        oldest.is_some_and(|oldest| now.since(oldest.since) >= PATIENCE)
    }

    fn take_waiter(&mut self, id: u64) -> Option<Waker> {
        let waiter = self.waiters.remove(&id)?;
        self.buffers -= waiter.buffers;
        Some(waiter.waker)
    }
}
