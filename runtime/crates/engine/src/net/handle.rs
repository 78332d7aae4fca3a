//! What other threads can see of a connection, and how they signal the connection to close.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32};
use std::task::Waker;

use futures_util::task::AtomicWaker;

use crate::os::clock::{AtomicMoment, Moment};

/// Why a connection should close. A signal is only ever replaced by a later one in this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CloseSignal {
    None,
    /// Ask the client to use a new connection for later requests, if that loses nothing.
    Rebalance,
    /// As `Rebalance`, but more urgent, since the service is about to stop.
    Reconnect,
    /// Ask the client to reconnect, and close the connection once it is idle.
    Drain,
    /// As `Drain`, to make room for another client. Slow headers are not waited for.
    Evict,
    /// Close now.
    Abort,
}

#[derive(Debug)]
pub struct ConnectionHandle {
    signal: AtomicU8,
    /// When the signal last changed.
    pub(super) signalled: AtomicMoment,
    waker: AtomicWaker,
    /// Counts requests, and request bodies that outlive their request.
    in_flight: AtomicU32,
    /// When the connection last finished a request, or was accepted.
    pub last_active: AtomicMoment,
    upgraded: AtomicBool,
    pinned: AtomicBool,
}

impl ConnectionHandle {
    pub(super) fn new(signal: CloseSignal) -> Self {
        let now = Moment::now();
        Self {
            signal: AtomicU8::new(signal as u8),
            signalled: AtomicMoment::new(now),
            waker: AtomicWaker::new(),
            in_flight: AtomicU32::new(0),
            last_active: AtomicMoment::new(now),
            upgraded: AtomicBool::new(false),
            pinned: AtomicBool::new(false),
        }
    }

    pub fn signal(&self) -> CloseSignal {
        match self.signal.load(Acquire) {
            0 => CloseSignal::None,
            1 => CloseSignal::Rebalance,
            2 => CloseSignal::Reconnect,
            3 => CloseSignal::Drain,
            4 => CloseSignal::Evict,
            _ => CloseSignal::Abort,
        }
    }

    /// Registers the connection's task, which [`wake`](Self::wake) and every signal wake from then
    /// on.
    pub(super) fn register(&self, waker: &Waker) {
        self.waker.register(waker);
    }

    pub(super) fn send(&self, signal: CloseSignal) {
        self.signalled.set(Moment::now());
        self.signal.fetch_max(signal as u8, Release);
        self.wake();
    }

    pub fn wake(&self) {
        self.waker.wake();
    }

    pub fn begin_request(&self) {
        self.in_flight.fetch_add(1, Relaxed);
    }

    /// Returns whether the connection is now idle.
    pub fn end_request(&self) -> bool {
        self.in_flight.fetch_sub(1, AcqRel) == 1
    }

    /// An upgraded connection is never idle again.
    pub fn is_idle(&self) -> bool {
        self.in_flight.load(Acquire) == 0 && !self.is_upgraded()
    }

    /// Marks the connection as handed over to a handler, as a WebSocket is.
    pub fn upgrade(&self) {
        self.upgraded.store(true, Relaxed);
        self.pin_to_worker();
    }

    /// Exempts the connection from rebalancing, since its protocol cannot ask the client to
    /// reconnect.
    pub fn pin_to_worker(&self) {
        self.pinned.store(true, Relaxed);
    }

    pub(super) fn is_pinned(&self) -> bool {
        self.pinned.load(Relaxed)
    }

    pub fn is_upgraded(&self) -> bool {
        self.upgraded.load(Relaxed)
    }
}
