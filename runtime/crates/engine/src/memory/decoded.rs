//! Charges for the decoded form of a message whose bytes are in memory already.
//!
//! These charges do not join the queue. A message that waited there would hold the memory that
//! other messages are waiting for.

use std::sync::Arc;
use std::time::Duration;

use super::account::{Account, Charge};
use super::budget::{Budget, Shortage};
use super::usage::{Kind, Usage};
use crate::os::clock::Moment;

/// The longest wait for room to decode. Decoding the largest message takes less time than this.
const LONGEST_TURN: Duration = Duration::from_secs(1);

impl Account {
    /// A charge for a message that is about to be decoded, if there is room now.
    pub fn try_charge(self: &Arc<Self>, bytes: usize) -> Option<Charge> {
        let budget = self.budget();
        let must_yield = bytes >= budget.step() && budget.decoding.try_lock().is_err();
        (!must_yield).then(|| self.charge_if_room(bytes))?
    }

    /// A charge for a message that can no longer be refused. This message waits briefly for room,
    /// while other large messages are refused, and is then charged regardless.
    pub async fn charge_in_turn(self: &Arc<Self>, bytes: usize) -> Charge {
        if let Some(charge) = self.try_charge(bytes) {
            return charge;
        }
        self.budget().note(Shortage::Waited);
        let _turn = self.budget().decoding.lock().await;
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
        let budget = self.budget();
        if bytes >= budget.step() {
            budget.measure();
        }
        if !budget.fits_once_trimmed(|usage| usage.fits_margin(bytes)) {
            return None;
        }
        // Keep the capacity from before the charge. A measurement would set the new charge, whose
        // bytes do not exist yet, against the process's other memory.
        let (capacity, charge) = (budget.usage().capacity, self.charge(Kind::Payload, bytes));
        // Another reactor may have taken the same room.
        Usage {
            capacity,
            ..budget.usage()
        }
        .fits_margin(0)
        .then_some(charge)
    }
}

impl Budget {
    /// Whether a decoded form of `bytes` would be admitted if nothing else were held.
    pub fn could_hold(&self, bytes: usize) -> bool {
        let capacity = self.planned;
        Usage {
            capacity,
            ..Usage::default()
        }
        .fits_margin(bytes)
    }
}
