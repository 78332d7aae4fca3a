//! The connections of one ring, and the turn that starts their operations and completes them.
//!
//! Invariant: turns run on the reactor's thread alone, and only turns submit. The kernel finishes
//! an operation on the thread that submitted it, so an operation from another thread would
//! interrupt that thread, and fail when that thread exits. Other threads only queue their
//! connection.

use std::collections::VecDeque;
use std::io;
use std::net::TcpStream;
use std::sync::Arc;
use std::task::Waker;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use slab::Slab;

use super::connection::{RingContext, SocketState, Spares};
use super::kernel::Kernel;
use crate::os::clock;

/// A turn comes early once this many connections are queued. A larger batch would save little,
/// while the first responses waited and new requests used up the shared buffers.
const BATCH: usize = 32;

/// The most dropped streams that may be waiting for their peers to read. Those streams no longer
/// count as connections, so they need a bound of their own.
pub(super) const MOST_LINGERING: usize = 64;

/// How soon a submission is tried again after the kernel had no memory for it.
const RETRY: Duration = Duration::from_millis(10);

pub(super) struct Proactor {
    pub(super) shared: RingContext,
    pub(super) connections: Slab<SocketState>,
    /// The connections that need a turn, each once.
    queue: VecDeque<usize>,
    /// Dropped streams with unsent bytes, oldest first, and the time at which each is aborted.
    lingering: VecDeque<(usize, Instant)>,
    linger: Duration,
    /// The last turn left operations that the kernel did not take.
    is_kernel_busy: bool,
    reactor: ThreadId,
    /// Wakes the task that takes turns. The woken task goes behind the tasks that are ready now, so
    /// those tasks share one submission, which happens even if the reactor never parks.
    pub(super) driver: Option<Waker>,
}

impl Proactor {
    pub(super) fn new(linger: Duration) -> io::Result<Self> {
        Ok(Self {
            shared: RingContext {
                kernel: Kernel::new()?,
                spares: Spares::default(),
                woken: Vec::new(),
            },
            connections: Slab::new(),
            queue: VecDeque::new(),
            lingering: VecDeque::new(),
            linger,
            is_kernel_busy: false,
            reactor: thread::current().id(),
            driver: None,
        })
    }

    pub(super) fn open(&mut self, socket: Arc<TcpStream>) -> usize {
        self.connections.insert(SocketState::new(socket))
    }

    /// Runs `action` on a connection, and schedules a turn if the connection then needs one.
    pub(super) fn update<T>(
        &mut self,
        key: usize,
        action: impl FnOnce(&mut SocketState, &mut RingContext) -> T,
    ) -> T {
        let result = action(&mut self.connections[key], &mut self.shared);
        self.enqueue(key);
        if self.queue.len() >= BATCH && self.on_reactor() {
            self.turn();
        } else if !self.queue.is_empty() {
            self.shared.woken.extend(self.driver.take());
        }
        result
    }

    pub(super) fn close(&mut self, key: usize) {
        let connection = &mut self.connections[key];
        connection.close(&mut self.shared);
        if connection.has_unsent() {
            let deadline = clock::instant() + self.linger;
            self.lingering.push_back((key, deadline));
            self.shared.woken.extend(self.driver.take());
        }
        self.update(key, |_, _| ());
    }

    /// When a turn is needed even if nothing else happens.
    pub(super) fn deadline(&self) -> Option<Instant> {
        match self.is_kernel_busy {
            true => Some(clock::instant() + RETRY),
            false => self.lingering.front().map(|&(_, deadline)| deadline),
        }
    }

    pub(super) fn turn(&mut self) {
        debug_assert!(self.on_reactor(), "a ring is driven where it was made");
        self.abort_overdue();
        loop {
            for _ in 0..2 * BATCH {
                let Some(key) = self.queue.pop_front() else {
                    break;
                };
                self.advance(key);
            }
            let is_busy = self.shared.kernel.submit().is_err();
            if is_busy && !self.is_kernel_busy {
                // The driver sets the timer for the retry.
                self.shared.woken.extend(self.driver.take());
            }
            self.is_kernel_busy = is_busy;
            while let Some((key, completion)) = self.shared.kernel.next_completion() {
                self.connections[key].complete(&mut self.shared, completion);
                self.enqueue(key);
            }
            if self.queue.is_empty() && (is_busy || !self.shared.kernel.needs_submit()) {
                return;
            }
        }
    }

    fn advance(&mut self, key: usize) {
        let connection = &mut self.connections[key];
        connection.queued = false;
        if connection.is_finished() {
            self.connections.remove(key);
            self.lingering.retain(|&(lingering, _)| lingering != key);
        } else {
            connection.start_operations(&mut self.shared, key);
        }
    }

    fn enqueue(&mut self, key: usize) {
        let connection = &mut self.connections[key];
        if !connection.queued && connection.needs_turn() {
            connection.queued = true;
            self.queue.push_back(key);
        }
    }

    fn abort_overdue(&mut self) {
        while let Some(&(key, deadline)) = self.lingering.front()
            && (self.lingering.len() > MOST_LINGERING || deadline <= clock::instant())
        {
            self.lingering.pop_front();
            let connection = &mut self.connections[key];
            if connection.has_unsent() {
                connection.abort(&mut self.shared);
                self.enqueue(key);
            }
        }
    }

    fn on_reactor(&self) -> bool {
        thread::current().id() == self.reactor
    }
}
