//! The open connections: how many there are, where, and how to tell them to go.
//!
//! Invariant: a connection holds a permit from before its handshake until its socket closes, so
//! the cap and the drain see handshakes and WebSockets too.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicUsize};
use std::task::Waker;
use std::time::Duration;

use crossbeam_utils::CachePadded;
use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use slab::Slab;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use crate::os::clock::{AtomicMoment, Moment};
use crate::stats::Stats;

/// What a connection has been told. Orders only get stronger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Order {
    Stay,
    /// Tell the client to use a new connection for later requests. This loses nothing.
    Reconnect,
    /// The same, and close if no request is under way.
    Leave,
    /// Close now.
    Cut,
}

/// What other threads can see of a connection, and their way to reach it.
#[derive(Debug)]
pub(crate) struct Link {
    order: AtomicU8,
    waker: AtomicWaker,
    /// How many things are under way on it: requests, their bodies, HTTP/2 streams.
    busy: AtomicU32,
    /// When it last finished something, or was accepted.
    pub(crate) last_active: AtomicMoment,
    upgraded: AtomicBool,
}

impl Link {
    #[inline]
    pub(crate) fn order(&self) -> Order {
        match self.order.load(Acquire) {
            0 => Order::Stay,
            1 => Order::Reconnect,
            2 => Order::Leave,
            _ => Order::Cut,
        }
    }

    /// The order, with a wake-up when it changes.
    #[inline]
    pub(crate) fn watch(&self, waker: &Waker) -> Order {
        self.waker.register(waker);
        self.order()
    }

    fn tell(&self, order: Order) {
        self.order.fetch_max(order as u8, Release);
        self.wake();
    }

    pub(crate) fn wake(&self) {
        self.waker.wake();
    }

    #[inline]
    pub(crate) fn begin(&self) {
        self.busy.fetch_add(1, Relaxed);
    }

    /// Says whether that was the last thing under way.
    #[inline]
    pub(crate) fn end(&self) -> bool {
        self.busy.fetch_sub(1, AcqRel) == 1
    }

    #[inline]
    pub(crate) fn is_busy(&self) -> bool {
        self.busy.load(Acquire) > 0
    }

    /// Marks it as handed over to a handler, as a WebSocket is. It is never idle again.
    pub(crate) fn upgrade(&self) {
        self.upgraded.store(true, Relaxed);
    }

    #[inline]
    pub(crate) fn is_upgraded(&self) -> bool {
        self.upgraded.load(Relaxed)
    }
}

pub(crate) struct Roster {
    permits: Arc<Semaphore>,
    cap: usize,
    /// Connections taken from a closed listener's queue that have no permit yet.
    aside: AtomicUsize,
    /// One for each worker. Locked when a connection opens or closes, not for its requests.
    links: Box<[CachePadded<Mutex<Links>>]>,
    /// Signalled when a connection closes.
    pub(super) vacancy: Notify,
    /// Cancelled once everything has been told to leave.
    pub(super) leaving: CancellationToken,
    stats: Arc<Stats>,
}

struct Links {
    open: Slab<Arc<Link>>,
    /// The order that new connections start with.
    standing: Order,
}

impl Roster {
    /// A client that has been silent this long is not about to reuse its connection.
    pub(crate) const QUIET: Duration = Duration::from_millis(500);

    pub(crate) fn new(cap: usize, stats: Arc<Stats>) -> Arc<Self> {
        let links = |_| {
            CachePadded::new(Mutex::new(Links {
                open: Slab::new(),
                standing: Order::Stay,
            }))
        };
        Arc::new(Self {
            permits: Arc::new(Semaphore::new(cap)),
            cap,
            aside: AtomicUsize::new(0),
            links: stats.workers.iter().map(links).collect(),
            vacancy: Notify::new(),
            leaving: CancellationToken::new(),
            stats,
        })
    }

    pub(super) fn permits(&self) -> Arc<Semaphore> {
        Arc::clone(&self.permits)
    }

    /// How many connections are open, handshakes included.
    pub(crate) fn open(&self) -> usize {
        self.aside.load(Acquire) + self.cap - self.permits.available_permits()
    }

    pub(super) fn set_aside(&self, count: usize) {
        self.aside.fetch_add(count, Release);
    }

    pub(super) fn take_up(&self) {
        self.aside.fetch_sub(1, Release);
    }

    /// Counts a connection against a worker.
    pub(crate) fn enter(self: &Arc<Self>, worker: usize, permit: OwnedSemaphorePermit) -> Slot {
        let mut links = self.links[worker].lock();
        let link = Arc::new(Link {
            order: AtomicU8::new(links.standing as u8),
            waker: AtomicWaker::new(),
            busy: AtomicU32::new(0),
            last_active: AtomicMoment::new(Moment::now()),
            upgraded: AtomicBool::new(false),
        });
        self.stats.workers[worker].connections.increment();
        Slot {
            key: links.open.insert(Arc::clone(&link)),
            link,
            worker,
            roster: Arc::clone(self),
            _permit: permit,
        }
    }

    /// Gives an order to the connections that are open now.
    pub(crate) fn tell_open(&self, order: Order) {
        for links in &self.links {
            links.lock().open.iter().for_each(|(_, l)| l.tell(order));
        }
    }

    /// Gives an order to every connection, later ones too.
    pub(crate) fn tell_all(&self, order: Order) {
        for links in &self.links {
            links.lock().standing = order;
        }
        self.tell_open(order);
        if order >= Order::Leave {
            self.leaving.cancel();
        }
    }

    /// Closes the connection that has been idle longest, if any is quiet.
    pub(super) fn evict_one(&self) {
        let now = Moment::now();
        let idlest = |links: &CachePadded<Mutex<Links>>| {
            let links = links.lock();
            let all = links.open.iter().map(|(_, link)| link);
            all.filter(|link| !link.is_busy() && !link.is_upgraded() && link.order() < Order::Leave)
                .min_by_key(|link| link.last_active.get())
                .cloned()
        };
        let candidates = self.links.iter().filter_map(idlest);
        if let Some(link) = candidates.min_by_key(|link| link.last_active.get())
            && now.since(link.last_active.get()) >= Self::QUIET
        {
            link.tell(Order::Leave);
            self.stats.accept.evicted.increment();
        }
    }

    /// A worker's connections that have finished a request since `since` and could be moved.
    pub(crate) fn active(&self, worker: usize, since: Moment) -> Vec<Arc<Link>> {
        let links = self.links[worker].lock();
        let all = links.open.iter().map(|(_, link)| link);
        all.filter(|link| link.last_active.get() >= since)
            .filter(|link| !link.is_upgraded() && link.order() == Order::Stay)
            .cloned()
            .collect()
    }

    /// Asks a connection's client to reconnect, so that the boss can place it again.
    pub(crate) fn rebalance(&self, link: &Link) {
        link.tell(Order::Reconnect);
        self.stats.accept.rebalanced.increment();
    }
}

/// One connection's place on the roster. It lives in the I/O object, which outlasts an upgrade.
#[must_use = "dropping the slot stops counting the connection"]
pub(crate) struct Slot {
    pub(crate) link: Arc<Link>,
    pub(crate) worker: usize,
    key: usize,
    roster: Arc<Roster>,
    _permit: OwnedSemaphorePermit,
}

impl Drop for Slot {
    fn drop(&mut self) {
        let roster = &self.roster;
        roster.links[self.worker].lock().open.remove(self.key);
        roster.stats.workers[self.worker].connections.decrement();
        roster.vacancy.notify_waiters();
    }
}
