//! Charges an outbound call's bodies to the memory budget, for the request that makes the call.
//!
//! A charge never waits, since that request may hold the room that it would wait for. It makes new
//! requests wait instead, and fails only above the budget.

use std::sync::Arc;

use bosun_context::with_current;
use bosun_engine::memory::{Account, Charge, Kind, OutOfMemory, UNCHARGED};
use tonic::Status;

use super::failure::CallFailure;

/// A call outside any request, as from a background task, has none.
pub(super) fn account() -> Option<Arc<Account>> {
    with_current(|request| request.account.clone()).flatten()
}

#[derive(Default)]
pub(super) struct Held(Option<Charge>);

impl Held {
    pub(super) fn new(bytes: usize) -> Result<Self, CallFailure> {
        let mut held = Self::default();
        held.grow_to(bytes).map(|()| held)
    }

    pub(super) fn grow_to(&mut self, bytes: usize) -> Result<(), CallFailure> {
        if bytes > UNCHARGED && self.0.is_none() {
            self.0 = account().map(|account| account.charge(Kind::Payload, 0));
        }
        let grown = self
            .0
            .as_mut()
            .map_or(Ok(()), |charge| charge.try_grow_to(bytes));
        grown.map_err(|OutOfMemory| CallFailure::BadRequest(out_of_memory()))
    }
}

pub(super) fn out_of_memory() -> Status {
    Status::unavailable("the service has no memory for this call")
}
