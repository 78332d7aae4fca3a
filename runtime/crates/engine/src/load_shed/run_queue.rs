//! The requests that wait for a busy reactor.
//!
//! Left to tokio, these requests would wait unseen in socket buffers and among tokio's tasks, where
//! nothing can refuse them or learn that their callers have left. So a reactor starts handlers only
//! for a [`TimeSlice`] after each poll for I/O. Later requests are read and queued here, and
//! [`Overload`] judges this queue as it does a pool's queue.
//!
//! A reactor that keeps up queues nothing. Only the reactor's own thread takes the lock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Overload;
use super::time_slice::TimeSlice;
use crate::os::clock::Moment;

#[repr(align(128))] // Keeps reactors off each other's cache lines.
pub struct RunQueue {
    state: Mutex<RunQueueState>,
    needs_slice: Notify,
}

struct RunQueueState {
    /// Keyed by order of arrival.
    waiting: BTreeMap<u64, Waker>,
    next_id: u64,
    slice: TimeSlice,
    overload: Overload,
}

pub enum Decision {
    Start,
    Wait(Ticket),
    Refuse,
}

impl RunQueue {
    pub(crate) fn new() -> Arc<Self> {
        let now = Moment::now();
        Arc::new(Self {
            state: Mutex::new(RunQueueState {
                waiting: BTreeMap::new(),
                next_id: 0,
                slice: TimeSlice::new(now),
                overload: Overload::new(now),
            }),
            needs_slice: Notify::new(),
        })
    }

    /// Decides whether a request starts, waits or is refused. With `must_wait`, the request does
    /// not start before the reactor has polled for I/O again.
    pub fn offer(self: &Arc<Self>, now: Moment, must_wait: bool) -> Decision {
        let mut state = self.state.lock();
        let is_next = state.waiting.is_empty() || state.slice.was_cheap();
        if is_next && !must_wait && state.slice.try_start(now) {
            return Decision::Start;
        }
        let ahead = state.waiting.len();
        if ahead == 0 && !must_wait && state.slice.try_extend(now) && state.slice.try_start(now) {
            // The `drive` task runs after all tasks that are ready now, and so marks the burst's
            // end.
            self.needs_slice.notify_one();
            return Decision::Start;
        }
        if !state.overload.offer(now, 1, (ahead > 0).then_some(ahead)) {
            return Decision::Refuse;
        }
        let id = state.next_id;
        state.next_id += 1;
        state.waiting.insert(id, Waker::noop().clone());
        if ahead == 0 {
            self.needs_slice.notify_one();
        }
        Decision::Wait(Ticket {
            queue: Arc::clone(self),
            id,
        })
    }

    /// Call this as the reactor goes to sleep.
    pub(crate) fn parked(&self) {
        self.state.lock().slice.end(Moment::now());
    }

    /// Call this as the reactor wakes.
    pub(crate) fn woke(&self) {
        self.state.lock().slice.begin(Moment::now());
    }

    /// Begins a new slice after each poll for I/O, while any request waits. Run this on the
    /// reactor.
    pub(crate) async fn drive(self: Arc<Self>) {
        loop {
            self.needs_slice.notified().await;
            loop {
                // tokio polls for I/O before it resumes a task that yields.
                tokio::task::yield_now().await;
                if self.state.lock().slice.is_at_limit() {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
                if !self.next_slice() {
                    break;
                }
            }
        }
    }

    /// Begins a new slice, and returns whether any request still waits.
    fn next_slice(&self) -> bool {
        let (mut state, now) = (self.state.lock(), Moment::now());
        state.slice.end(now);
        state.slice.begin(now);
        while state.overload.has_backlog(state.waiting.len())
            && let Some((_, refused)) = state.waiting.pop_first()
        {
            refused.wake();
        }
        state.wake_first();
        !state.waiting.is_empty()
    }
}

impl RunQueueState {
    fn wake_first(&self) {
        if let Some((_, waker)) = self.waiting.first_key_value() {
            waker.wake_by_ref();
        }
    }
}

/// A request's place in the queue. Dropping the ticket early means that the caller has left.
pub struct Ticket {
    queue: Arc<RunQueue>,
    id: u64,
}

impl Ticket {
    /// True when the request may start, and false if it is refused after all.
    pub fn poll(&self, cx: &mut Context<'_>) -> Poll<bool> {
        let mut state = self.queue.state.lock();
        let is_first = state.waiting.keys().next() == Some(&self.id);
        if is_first && state.slice.try_start_queued(Moment::now()) {
            state.waiting.pop_first();
            state.overload.started();
            state.wake_first();
            return Poll::Ready(true);
        }
        match state.waiting.get_mut(&self.id) {
            Some(waker) => waker.clone_from(cx.waker()),
            None => return Poll::Ready(false),
        }
        Poll::Pending
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = self.queue.state.lock();
        if state.waiting.remove(&self.id).is_some() {
            state.overload.abandoned();
            state.wake_first();
        }
    }
}

#[cfg(test)]
mod tests;
