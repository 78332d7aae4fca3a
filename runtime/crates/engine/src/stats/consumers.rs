//! How many messages one consumer has taken from its broker, and how their handling ended.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::time::Duration;

use parking_lot::Mutex;

use super::histogram::Histogram;
use super::values::{Counter, Gauge};

#[derive(Clone, Debug, Default)]
pub struct ConsumerNames {
    pub system: String,
    pub destination: String,
    pub group: Option<String>,
}

impl Display for ConsumerNames {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.destination)?;
        self.group
            .iter()
            .try_for_each(|group| write!(f, "/{group}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    Process,
    Ack,
    Nack,
}

/// Keyed by operation and `error.type`.
type Durations = BTreeMap<(Operation, Option<&'static str>), Histogram>;

#[derive(Debug, Default)]
pub struct ConsumerStats {
    pub names: ConsumerNames,
    pub subscribed: Gauge,
    pub subscribe_failures: Counter,
    pub consumed: Counter,
    pub in_flight: Gauge,
    durations: Mutex<Durations>,
}

impl ConsumerStats {
    pub fn new(names: ConsumerNames) -> Self {
        Self {
            names,
            ..Self::default()
        }
    }

    pub fn record(&self, operation: Operation, error: Option<&'static str>, took: Duration) {
        let mut all = self.durations.lock();
        all.entry((operation, error)).or_default().record(took);
    }

    pub fn durations(&self) -> Durations {
        self.durations.lock().clone()
    }
}
