//! What a request's body tells the code around its handler, from whichever task reads it.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;

use crate::memory::{Charge, Reservation};

#[derive(Default)]
pub(crate) struct BodyState {
    pub(crate) failure: OnceLock<BodyFailure>,
    /// The body's reader is waiting for the peer, or for memory.
    pub(crate) is_waiting: AtomicBool,
    /// The response's headers have been made.
    pub(crate) is_answered: AtomicBool,
    /// For what the handler has read, once the body itself is gone.
    reservation: Mutex<Option<Box<Reservation>>>,
    /// For its decoded message likewise, and whether the response's stream may still hold that.
    decoded: Mutex<Option<Box<(Charge, bool)>>>,
}

/// Why Bosun failed a body. The handler sees only that reading it failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BodyFailure {
    Stalled,
    OutOfMemory,
    TooLarge,
    /// The handler stopped reading at a frame that was not the body's.
    Misread,
}

impl BodyState {
    pub(crate) fn keep(&self, reservation: Reservation) {
        *self.reservation.lock() = Some(Box::new(reservation));
    }

    pub(crate) fn keep_decoded(&self, charge: Charge, outlasts_handler: bool) {
        *self.decoded.lock() = Some(Box::new((charge, outlasts_handler)));
    }

    /// A gRPC method has returned.
    pub(crate) fn release_decoded(&self) {
        self.decoded.lock().take_if(|kept| !kept.1);
    }

    /// The handler has returned, so what is left of the body is in the response.
    pub(crate) fn consumed(&self) {
        if let Some(reservation) = &mut *self.reservation.lock() {
            reservation.hand_over();
        }
    }

    /// The request is over.
    pub(crate) fn release(&self) {
        *self.reservation.lock() = None;
        *self.decoded.lock() = None;
    }
}

impl fmt::Debug for BodyState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BodyState").finish_non_exhaustive()
    }
}
