//! Lends a pool's connections: opens and checks them on the way out, and cleans them on the way
//! back.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bosun_engine::os::clock::Moment;
use bosun_engine::stats::{Counter, Refusal};
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};

use crate::errors::shed;
use crate::link::{self, Link};
use crate::server::Server;
use crate::slots::{Home, Slot, Slots};

/// How often connections that are too old or too long idle are closed, at the least.
const SWEEP_EVERY: Duration = Duration::from_secs(10);

pub(crate) struct Lender {
    pub(crate) server: Arc<Server>,
    pub(crate) slots: Arc<Slots<Box<Link>>>,
    /// Set if one runtime drives all connections.
    only_home: Option<Home>,
    /// In the order of [`Refusal::ALL`].
    pub(crate) refusals: [Counter; Refusal::ALL.len()],
    pub(crate) opened: Counter,
}

impl Lender {
    pub(crate) fn new(server: Arc<Server>, reactors: usize) -> Arc<Self> {
        let cap = server.limits.get_max_connections() as usize;
        let lender = Arc::new(Self {
            // With fewer than two each, reactors would keep closing each other's connections.
            only_home: (cap < 2 * reactors).then(|| Home(server.runtime.clone())),
            slots: Slots::new(cap),
            server,
            refusals: Default::default(),
            opened: Counter::default(),
        });
        let limits = &lender.server.limits;
        let period = [limits.get_idle_timeout(), limits.get_max_lifetime()];
        let period = period
            .into_iter()
            .flatten()
            .fold(SWEEP_EVERY, Duration::min);
        tokio::spawn(sweep(
            Arc::downgrade(&lender),
            period.max(SWEEP_EVERY / 100),
        ));
        lender
    }

    pub(crate) async fn lend(self: &Arc<Self>) -> sqlx::Result<Lease> {
        let home = (self.only_home.clone()).unwrap_or_else(|| Home(Handle::current()));
        let now = Moment::now();
        let deadline = now + self.server.limits.get_acquire_timeout();
        let slot = self.slots.take(home, now, deadline).await;
        let mut slot = slot.map_err(|reason| self.refuse(reason))?;
        let is_fresh = |link: &mut Box<Link>| !link.needs_check(now);
        if let Some(link) = slot.connection.take_if(is_fresh) {
            return Ok(Lease(Some((slot, link))));
        }
        Box::pin(self.fill_by(slot, deadline)).await
    }

    async fn fill_by(
        self: &Arc<Self>,
        slot: Slot<Box<Link>>,
        deadline: Moment,
    ) -> sqlx::Result<Lease> {
        // As a task, this goes on if the caller leaves, so a slow connect is not wasted.
        let (home, lender) = (slot.home.0.clone(), Arc::clone(self));
        let filling = home.spawn(async move {
            let limit = lender.server.limits.get_acquire_timeout();
            timeout(limit, lender.fill(slot)).await
        });
        match timeout(deadline.since(Moment::now()), filling).await {
            Ok(Ok(Ok(lease))) => lease,
            Ok(Ok(Err(_))) | Err(_) => Err(self.refuse(Refusal::Expired)),
            Ok(Err(_)) => Err(self.refuse(Refusal::Stopped)),
        }
    }

    fn refuse(&self, reason: Refusal) -> sqlx::Error {
        self.refusals[reason as usize].increment();
        match reason {
            Refusal::Stopped => sqlx::Error::PoolClosed,
            Refusal::Overloaded | Refusal::QueueFull => shed(),
            Refusal::Expired | Refusal::Abandoned => sqlx::Error::PoolTimedOut,
        }
    }

    /// Gives a place a connection that works. After a failed check, the next idle connection would
    /// most likely fail too, so a new one is opened.
    async fn fill(&self, mut slot: Slot<Box<Link>>) -> sqlx::Result<Lease> {
        if let Some(mut link) = slot.connection.take() {
            if link.check().await {
                return Ok(Lease(Some((slot, link))));
            }
            slot.replaced = Some(link);
        }
        empty(&mut slot).await;
        let link = Link::open(&self.server).await?;
        self.opened.increment();
        Ok(Lease(Some((slot, link))))
    }

    /// Refuses further queries, and closes each connection once it is back.
    pub(crate) async fn close(&self) {
        while let idle = self.slots.close().await
            && !idle.is_empty()
        {
            self.close_all(idle).await;
        }
        self.close_all(Vec::new()).await;
    }

    /// Closes the server's spare connection too.
    async fn close_all(&self, slots: Vec<Slot<Box<Link>>>) {
        for mut slot in slots {
            empty(&mut slot).await;
        }
        if let Some(spare) = self.server.take_spare() {
            link::close(spare).await;
        }
    }
}

async fn empty(slot: &mut Slot<Box<Link>>) {
    if let Some(link) = slot.replaced.take() {
        link.close().await;
    }
}

async fn sweep(lender: Weak<Lender>, period: Duration) {
    loop {
        sleep(period).await;
        let Some(lender) = lender.upgrade() else {
            return;
        };
        let (limits, now) = (&lender.server.limits, Moment::now());
        let mut surplus = limits.get_min_connections() as usize..lender.slots.read().0.owned;
        let due = lender.slots.take_idle(|link, idle| {
            let is_unused = limits.get_idle_timeout().is_some_and(|most| idle >= most);
            now >= link.expires || (is_unused && surplus.next().is_some())
        });
        lender.close_all(due).await;
    }
}

/// A connection that is in use. It has both its parts until it is dropped.
pub(crate) struct Lease(Option<(Slot<Box<Link>>, Box<Link>)>);

impl Deref for Lease {
    type Target = Link;

    fn deref(&self) -> &Link {
        &self.0.as_ref().expect("it is not yet dropped").1
    }
}

impl DerefMut for Lease {
    fn deref_mut(&mut self) -> &mut Link {
        &mut self.0.as_mut().expect("it is not yet dropped").1
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some((mut slot, link)) = self.0.take() else {
            return;
        };
        let give_back = |slot: &mut Slot<_>, mut link: Box<Link>| {
            link.last_used = Moment::now();
            slot.connection = Some(link);
        };
        if link.is_clean() {
            return give_back(&mut slot, link);
        }
        // The place stays taken until the server has stopped working for it.
        slot.home.0.clone().spawn(async move {
            if let Some(link) = link.recover().await {
                give_back(&mut slot, link);
            }
        });
    }
}
