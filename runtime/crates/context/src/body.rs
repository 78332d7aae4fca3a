//! What a request's body tells the code around its handler, from whichever task reads it.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use bosun_engine::memory::{Charge, Reservation};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

#[derive(Default)]
pub struct BodyState {
    pub failure: OnceLock<BodyFailure>,
    /// The body's reader is waiting for the peer, or for memory.
    pub is_waiting: AtomicBool,
    /// The response's headers have been made.
    pub is_answered: AtomicBool,
    /// For what the handler has read, once the body itself is gone.
    reservation: Mutex<Option<Box<Reservation>>>,
    /// For its decoded message likewise.
    decoded: Mutex<Option<Box<Charge>>>,
    /// The wait before the client is told that its body was refused memory.
    pub refusal: Mutex<Option<BoxFuture<'static, ()>>>,
    /// The method answers with a stream, which may keep the request's message.
    pub outlasts_handler: AtomicBool,
}

/// Why Bosun failed a body. The handler sees only that reading it failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BodyFailure {
    Stalled,
    OutOfMemory,
}

impl BodyState {
    pub fn keep(&self, reservation: Reservation) {
        *self.reservation.lock() = Some(Box::new(reservation));
    }

    pub fn keep_decoded(&self, charge: Charge) {
        *self.decoded.lock() = Some(Box::new(charge));
    }

    /// The handler has returned, so what is left of the body is in the response.
    pub fn consumed(&self) {
        if !self.outlasts_handler.load(Relaxed) {
            self.release();
        } else if let Some(reservation) = &mut *self.reservation.lock() {
            reservation.handled(reservation.held());
        }
    }

    /// The request is over.
    pub fn release(&self) {
        *self.reservation.lock() = None;
        *self.decoded.lock() = None;
    }
}

impl fmt::Debug for BodyState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BodyState").finish_non_exhaustive()
    }
}
