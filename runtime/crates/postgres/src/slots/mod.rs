//! The places under a pool's cap, and the wait for one.
//!
//! General pools, such as deadpool and bb8, lend any connection to any caller. This one must keep
//! each on its own runtime, under one cap.
//!
//! Invariant: no waiter is woken, and no connection is dropped, while the lock is held.

mod ledger;

use std::sync::Arc;
use std::time::Duration;

use bosun_engine::load_shed::Overload;
use bosun_engine::os::clock::Moment;
use bosun_engine::stats::{Histogram, Refusal};
use parking_lot::{Mutex, MutexGuard};
use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot};
use tokio::time::timeout;

pub(crate) use self::ledger::Counts;
use self::ledger::{Grant, Ledger, PATIENCE, STALL};

/// More than a batch job starts at once. Under overload, shedding keeps the queue far shorter.
const MAX_WAITERS: usize = 65_536;

/// The runtime that drives a connection's socket.
#[derive(Clone)]
pub(crate) struct Home(pub(crate) Handle);

impl PartialEq for Home {
    fn eq(&self, other: &Self) -> bool {
        self.0.id() == other.0.id()
    }
}

pub(crate) struct Slots<C: Send + 'static> {
    pub(crate) cap: usize,
    state: Mutex<State<C>>,
    /// Is notified of each release once the pool is closed.
    released: Notify,
}

struct State<C: Send + 'static> {
    ledger: Ledger<Home, C, Waker<C>>,
    overload: Overload,
    waits: Histogram,
    is_closed: bool,
}

/// Dropping the sender refuses the waiter.
struct Waker<C: Send + 'static> {
    since: Moment,
    sender: oneshot::Sender<Slot<C>>,
}

/// A place under the cap. Dropping it frees the place, and makes any `connection` idle.
pub(crate) struct Slot<C: Send + 'static> {
    slots: Arc<Slots<C>>,
    pub(crate) home: Home,
    pub(crate) connection: Option<C>,
    /// The connection that had this place, and that is still to be closed.
    pub(crate) replaced: Option<C>,
}

impl<C: Send + 'static> Drop for Slot<C> {
    fn drop(&mut self) {
        let now = Moment::now();
        let mut state = self.slots.state.lock();
        let _surplus = (state.ledger).release(&self.home, self.connection.take(), now);
        let is_closed = state.is_closed;
        self.slots.serve(state, now);
        if is_closed {
            self.slots.released.notify_waiters();
        }
    }
}

/// Leaves the queue when dropped.
struct Place<'a, C: Send + 'static> {
    slots: &'a Slots<C>,
    home: &'a Home,
    ticket: u64,
}

impl<C: Send + 'static> Drop for Place<'_, C> {
    fn drop(&mut self) {
        let mut state = self.slots.state.lock();
        let _waker = state.ledger.leave(self.home, self.ticket);
        state.overload.abandoned();
        drop(state);
    }
}

impl<C: Send + 'static> Slots<C> {
    pub(crate) fn new(cap: usize) -> Arc<Self> {
        let state = State {
            ledger: Ledger::new(cap),
            overload: Overload::new(Moment::now()),
            waits: Histogram::default(),
            is_closed: false,
        };
        Arc::new(Self {
            cap,
            state: Mutex::new(state),
            released: Notify::new(),
        })
    }

    /// The counts, and how long the waits for a place have been.
    pub(crate) fn read(&self) -> (Counts, Histogram) {
        let state = self.state.lock();
        (state.ledger.counts(), state.waits.clone())
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.state.lock().is_closed
    }

    /// Waits for a place until `deadline`, unless the wait is shed.
    pub(crate) async fn take(
        self: &Arc<Self>,
        home: Home,
        now: Moment,
        deadline: Moment,
    ) -> Result<Slot<C>, Refusal> {
        let (ticket, mut turn) = {
            let mut state = self.state.lock();
            if state.is_closed {
                return Err(Refusal::Stopped);
            }
            if let Some(connection) = state.ledger.reuse(&home) {
                state.overload.offer(now, self.cap, None);
                state.started(Duration::ZERO);
                return Ok(self.slot(home, Grant::Reuse(connection)));
            }
            let counts = state.ledger.counts();
            let waiting = (counts.owned >= self.cap).then_some(counts.waiting);
            if !state.overload.offer(now, self.cap, waiting) {
                return Err(Refusal::Overloaded);
            } else if counts.waiting >= MAX_WAITERS {
                return Err(Refusal::QueueFull);
            }
            let (sender, turn) = oneshot::channel();
            let ticket = (state.ledger).enqueue(&home, Waker { since: now, sender }, now);
            self.serve(state, now);
            (ticket, turn)
        };
        let place = Place {
            slots: self,
            home: &home,
            ticket,
        };
        let mut now = now;
        while now < deadline {
            if let Ok(slot) = timeout(PATIENCE.min(deadline.since(now)), &mut turn).await {
                std::mem::forget(place); // It has left the queue already.
                return slot.map_err(|_| match self.is_closed() {
                    true => Refusal::Stopped,
                    false => Refusal::Overloaded,
                });
            }
            now = Moment::now();
            self.look_again(&home, ticket, now);
        }
        Err(Refusal::Expired)
    }

    /// Time alone can make a connection due to move, or show that its home is stalled.
    fn look_again(self: &Arc<Self>, home: &Home, ticket: u64, now: Moment) {
        let mut state = self.state.lock();
        let is_first = state.ledger.see(home, ticket, now);
        let holder = state.ledger.shut_out_by(home).filter(|_| is_first);
        self.serve(state, now);
        if let Some(holder) = holder {
            home.0
                .spawn(Arc::clone(self).overdraw_if_stalled(home.clone(), holder));
        }
    }

    async fn overdraw_if_stalled(self: Arc<Self>, home: Home, holder: Home) {
        if timeout(STALL, holder.0.spawn(async {})).await.is_err() {
            let waker = self.state.lock().ledger.overdraw(&home);
            waker.map(|waker| waker.sender.send(self.slot(home, Grant::Open)));
        }
    }

    /// Hands out every place that is due.
    fn serve<'a>(self: &'a Arc<Self>, mut state: MutexGuard<'a, State<C>>, now: Moment) {
        loop {
            if state.is_closed || state.overload.has_backlog(state.ledger.counts().waiting) {
                let Some(refused) = state.ledger.remove_oldest() else {
                    return;
                };
                MutexGuard::unlocked(&mut state, || drop(refused));
                continue;
            }
            let Some((waker, home, grant)) = state.ledger.next_turn(now) else {
                return;
            };
            state.started(now.since(waker.since));
            let slot = self.slot(home, grant);
            MutexGuard::unlocked(&mut state, || drop(waker.sender.send(slot)));
        }
    }

    fn slot(self: &Arc<Self>, home: Home, grant: Grant<C>) -> Slot<C> {
        let (connection, replaced) = match grant {
            Grant::Reuse(own) => (Some(own), None),
            Grant::Replace(other) => (None, Some(other)),
            Grant::Open => (None, None),
        };
        Slot {
            slots: Arc::clone(self),
            home,
            connection,
            replaced,
        }
    }

    /// The places of the idle connections that `is_due` picks, given how long each has been idle.
    /// Each connection is its place's `replaced`.
    pub(crate) fn take_idle(
        self: &Arc<Self>,
        is_due: impl FnMut(&C, Duration) -> bool,
    ) -> Vec<Slot<C>> {
        let taken = self.state.lock().ledger.take_idle(Moment::now(), is_due);
        let slot = |(home, connection)| self.slot(home, Grant::Replace(connection));
        taken.into_iter().map(slot).collect()
    }

    /// Refuses all waiters from now on. Returns the next connections to close, as they become idle,
    /// and none once no place is taken.
    pub(crate) async fn close(self: &Arc<Self>) -> Vec<Slot<C>> {
        loop {
            let released = self.released.notified();
            self.state.lock().is_closed = true;
            self.serve(self.state.lock(), Moment::now());
            let idle = self.take_idle(|_, _| true);
            if !idle.is_empty() || self.read().0.owned == 0 {
                return idle;
            }
            released.await;
        }
    }
}

impl<C: Send + 'static> State<C> {
    fn started(&mut self, waited: Duration) {
        self.overload.started();
        self.waits.record(waited);
    }
}
