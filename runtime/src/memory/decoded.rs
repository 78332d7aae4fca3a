//! Charges for the decoded form of a message whose bytes are in memory already.
//!
//! These take no place in the queue: a wait there would hold the room that others are waiting for.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::account::{Account, Charge};
use super::budget::{Budget, Shortage};
use super::usage::{Kind, Usage};
use crate::os::clock::Moment;
use crate::os::memory;

/// Decoding the largest message takes less.
const LONGEST_TURN: Duration = Duration::from_secs(1);

impl Account {
    /// A charge for a message that is about to be decoded, if there is room now.
    pub(crate) fn try_charge(self: &Arc<Self>, bytes: usize) -> Option<Charge> {
        let budget = self.budget();
        let must_yield = bytes >= budget.step() && budget.decoding.0.try_lock().is_err();
        (!must_yield).then(|| self.charge_if_room(bytes))?
    }

    /// The same for a message that is too late to refuse. Other large ones are refused while it
    /// waits a little for room, and then it is charged regardless.
    pub(crate) async fn charge_in_turn(self: &Arc<Self>, bytes: usize) -> Charge {
        if let Some(charge) = self.try_charge(bytes) {
            return charge;
        }
        self.budget().note(Shortage::Waited);
        let _turn = self.budget().decoding.0.lock().await;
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
        let capacity = self.budget().capacity_before(bytes);
        let fits = |more| {
            let usage = self.budget().usage();
            Usage { capacity, ..usage }.fits_margin(more)
        };
        let charge = fits(bytes).then(|| self.charge(Kind::Payload, bytes));
        // Another reactor may have taken the same room.
        charge.filter(|_| fits(0))
    }
}

impl Budget {
    /// Whether a decoded form of `bytes` would be admitted if nothing else were held.
    pub(crate) fn could_hold(&self, bytes: usize) -> bool {
        self.unsqueezed(Usage::default()).fits_margin(bytes)
    }

    /// The budget in force, measured afresh if `bytes` are enough to matter.
    ///
    /// The allocator keeps what the last decoded message has freed. If that may be all that is in
    /// the way, it is given back now, since the monitor would be too late for the next message.
    fn capacity_before(&self, bytes: usize) -> usize {
        if bytes >= self.step() && self.measure() {
            let (usage, trimmed_to) = (self.usage(), &self.decoding.1);
            if !usage.fits_margin(bytes)
                && self.unsqueezed(usage).fits_margin(bytes)
                && (self.footprint.resident()).abs_diff(trimmed_to.load(Relaxed)) >= self.step()
            {
                memory::trim();
                trimmed_to.store(self.footprint.resident(), Relaxed);
                self.measure();
            }
        }
        self.usage().capacity
    }

    fn unsqueezed(&self, usage: Usage) -> Usage {
        let capacity = self.planned;
        Usage { capacity, ..usage }
    }
}
