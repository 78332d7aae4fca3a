//! A service's pools, and their metrics. A pool can be made anywhere, so it finds its service by
//! the thread that it is made on.

use std::sync::{Arc, Weak};
use std::time::Duration;

use bosun_config::Settings;
use bosun_engine::os::thread::ByGroup;
use bosun_engine::stats::Refusal;
use bosun_telemetry::{About, MetricSource, Reading, metrics};
use opentelemetry::KeyValue;
use parking_lot::Mutex;

use crate::lender::Lender;
use crate::observer::Observer;

metrics! {
    DURATION "db.client.operation.duration" "s" "Duration of database queries."
    CONNECTIONS "db.client.connection.count" "" "Connections in a database pool."
    MAX "db.client.connection.max" "" "The most connections that a database pool may have."
    WAITING "db.client.connection.pending_requests" "" "Queries that are waiting for a connection."
    WAIT "db.client.connection.wait_time" "s" "How long queries waited for a connection to be free."
    TIMEOUTS "db.client.connection.timeouts" "" "Queries that got no connection in time."
    SHED "bosun.db.connection.shed" "" "Queries refused at once because a database pool was overloaded."
    OPENED "bosun.db.connection.opened" "" "Connections that a database pool has opened."
}

/// Only a program that keeps making pools has more. The rest have no metrics.
const MAX_POOLS: usize = 64;

static SERVICES: ByGroup<Databases> = ByGroup::new();

pub struct Databases {
    pub(crate) reactors: usize,
    pub(crate) slow_query: Duration,
    pools: Mutex<Vec<Entry>>,
}

struct Entry {
    name: String,
    lender: Weak<Lender>,
    observer: Arc<Observer>,
}

impl Databases {
    /// Describes this thread's service for as long as the result is kept.
    pub fn register(settings: &Settings, reactors: usize) -> Arc<Self> {
        SERVICES.insert(Self {
            reactors,
            slow_query: settings.slow_query,
            pools: Mutex::default(),
        })
    }

    /// `None` on a thread that belongs to no service, such as a test's own.
    pub(crate) fn current() -> Option<Arc<Self>> {
        SERVICES.current()
    }

    pub(crate) fn add(&self, lender: &Arc<Lender>, observer: &Arc<Observer>) {
        let mut pools = self.pools.lock();
        if pools.len() >= MAX_POOLS {
            pools.retain(|pool| pool.lender.strong_count() > 0);
        }
        let address = observer.address();
        let mut names = (1..=MAX_POOLS).map(|n| match n {
            1 => address.clone(),
            _ => format!("{address} ({n})"),
        });
        let name = names.find(|name| pools.iter().all(|pool| pool.name != *name));
        if let Some(name) = name.filter(|_| pools.len() < MAX_POOLS) {
            pools.push(Entry {
                name,
                lender: Arc::downgrade(lender),
                observer: Arc::clone(observer),
            });
        }
    }
}

impl MetricSource for Databases {
    fn read(&self, out: &mut Reading) {
        for pool in &*self.pools.lock() {
            let name = KeyValue::new("db.client.connection.pool.name", pool.name.clone());
            // A command's pool is gone by the time that its metrics are exported.
            for (mut labels, durations) in pool.observer.statements.durations.read() {
                pool.observer.label(&mut labels);
                labels.push(name.clone());
                out.histogram(DURATION, &labels, &durations);
            }
            if let Some(lender) = pool.lender.upgrade() {
                read_connections(&lender, name, out);
            }
        }
    }
}

fn read_connections(lender: &Lender, name: KeyValue, out: &mut Reading) {
    let (counts, waits) = lender.slots.read();
    for (state, count) in [("idle", counts.idle), ("used", counts.owned - counts.idle)] {
        let state = KeyValue::new("db.client.connection.state", state);
        out.up_down_counter(CONNECTIONS, &[name.clone(), state], count as u64);
    }
    let own = &[name];
    let refused = |reason: Refusal| lender.refusals[reason as usize].get();
    out.up_down_counter(MAX, own, lender.slots.cap as u64);
    out.up_down_counter(WAITING, own, counts.waiting as u64);
    out.fine_histogram(WAIT, own, &waits);
    out.counter(TIMEOUTS, own, refused(Refusal::Expired));
    out.counter(
        SHED,
        own,
        refused(Refusal::Overloaded) + refused(Refusal::QueueFull),
    );
    out.counter(OPENED, own, lender.opened.get());
}
