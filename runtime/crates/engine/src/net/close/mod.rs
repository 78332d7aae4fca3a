//! Closing a connection: gathers the facts, keeps the timer, and carries out what [`machine`] says.

mod machine;
#[cfg(test)]
mod tests;

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;

pub use self::machine::Action;
use self::machine::{CloseState, Facts, KERNEL_TICK, Machine};
use super::connection::Discard;
use super::{CloseSignal, Connection, ConnectionState, Slot, Timeouts};
use crate::memory::Stall;
use crate::os::clock::Moment;
use crate::os::timer::Timer;
use crate::stats::Limit;

/// While data is undelivered, the kernel is asked for its progress at intervals that double from
/// the first value to the second.
const SAMPLING: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(500)];

/// Decides when a connection closes. The protocol polls the closer beside its own work, on the same
/// task.
pub struct Closer {
    state: Arc<ConnectionState>,
    machine: Machine,
    timer: Timer,
    delivery: Delivery,
    stall: Stall,
    /// When the unfinished headers that `stall` watches began, or `NEVER`.
    stalled_head: Moment,
    expects_input: bool,
    needs_gap: bool,
    /// Dropped after the descriptor is closed.
    _slot: Arc<Slot>,
}

/// What the kernel last reported of the connection's progress.
struct Delivery {
    sampled: Moment,
    stalled_since: Moment,
    last_received: Moment,
    last_sent: Moment,
    acknowledged: u64,
    unacknowledged: usize,
    /// How many samples in a row have found data undelivered.
    samples: u8,
}

impl Closer {
    pub(crate) fn new(connection: &Connection, slot: Arc<Slot>) -> Self {
        let (state, accepted) = (Arc::clone(connection.state()), connection.state().accepted);
        state.service.listener().open.increment();
        Self {
            state,
            machine: Machine::new(CloseState::New(accepted)),
            timer: Timer::default(),
            delivery: Delivery {
                sampled: accepted,
                stalled_since: Moment::NEVER,
                last_received: accepted,
                last_sent: accepted,
                acknowledged: 0,
                unacknowledged: 0,
                samples: 0,
            },
            stall: Stall::default(),
            stalled_head: Moment::NEVER,
            expects_input: false,
            needs_gap: false,
            _slot: slot,
        }
    }

    /// Notes that the peer has sent its first bytes, or that the protocol does not require any.
    pub fn opened(&mut self) {
        self.machine.state = CloseState::Open;
    }

    /// Notes that the protocol is HTTP/2 from now on, and that the connection reaches its maximum
    /// age at `expires`.
    pub fn multiplexed(&mut self, expires: Moment) {
        self.machine.state = CloseState::Multiplexed(expires);
    }

    /// Makes GOAWAY wait for a gap between calls, for a client that loses a call if GOAWAY arrives
    /// during another call.
    pub fn wait_for_gap(&mut self) {
        self.needs_gap = true;
    }

    /// Whether GOAWAY is due as soon as no request is in flight.
    pub fn is_waiting_for_gap(&self) -> bool {
        self.needs_gap && self.state.handle.signal() == CloseSignal::Reconnect
    }

    /// Notes that the peer may still be sending when the protocol ends.
    pub fn expect_input(&mut self) {
        self.expects_input = true;
    }

    /// What the protocol must do next. After [`Action::Shutdown`] or [`Action::Close`], the
    /// protocol must end.
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Action> {
        self.state.handle.register(cx.waker());
        if self.delivery.stalled_since == Moment::NEVER && self.state.is_behind() {
            let now = Moment::now();
            (self.delivery.stalled_since, self.delivery.sampled) = (now, now);
        }
        if self.poll_cancelled(cx).is_ready() {
            self.state.report(Limit::Memory);
            self.close(true);
            return Poll::Ready(Action::Close);
        }
        loop {
            let due = self.machine.deadline(&self.facts(), self.timeouts());
            let due = due.min(self.next_sample());
            if self.timer.is_armed_for(due) {
                return Poll::Pending;
            }
            if due != Moment::ZERO {
                ready!(self.timer.poll(cx, due));
            }
            if let Some(action) = self.step(due) {
                return Poll::Ready(action);
            }
        }
    }

    /// Closes the socket now. With `reset`, unsent data is dropped.
    pub fn close(&mut self, reset: bool) {
        self.machine.state = CloseState::Closed;
        self.state.close(reset);
    }

    /// Ready if the peer has stopped reading or stopped sending its headers, and other connections
    /// need this connection's memory.
    fn poll_cancelled(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let (is_behind, head_since) = (self.state.is_behind(), self.state.head_since.get());
        let is_same_head = std::mem::replace(&mut self.stalled_head, head_since) == head_since;
        if !(is_behind || is_same_head) {
            self.stall.clear();
        }
        if !(is_behind || head_since != Moment::NEVER) || self.machine.state == CloseState::Closed {
            self.stall.clear();
            return Poll::Pending;
        }
        let account = &self.state.account;
        // Only socket buffers matter here. Other data was checked against the ceiling when it was
        // charged.
        let are_sockets_to_blame = || account.budget().usage().has_full_sockets();
        if self.state.is_write_blocked()
            && are_sockets_to_blame()
            && account.check_ceiling().is_err()
        {
            return Poll::Ready(());
        }
        (self.stall).poll_cancelled(cx, account.budget(), account.held())
    }

    /// Waits for the peer to send more, without holding a buffer. `None` if the connection is to
    /// close.
    pub fn peek(&mut self, connection: &mut Connection) -> impl Future<Output = Option<Bytes>> {
        poll_fn(|cx| match connection.poll_peek(cx) {
            Poll::Pending => self.poll(cx).map(|_| None),
            peeked => peeked,
        })
    }

    /// Waits until the protocol has dropped the [`Connection`], and then until the socket is safe
    /// to close.
    pub(crate) async fn finish(mut self) {
        poll_fn(|cx| {
            if self.is_open() && self.poll(cx).is_pending() && !self.state.is_released() {
                return Poll::Pending;
            }
            Poll::Ready(())
        })
        .await;
        if self.state.discard.load() == Discard::InTurn && self.is_open() {
            Box::pin(self.wait_to_discard()).await;
        }
        self.expects_input &= self.state.discard.load() != Discard::Never;
        self.machine.linger(Moment::now(), self.expects_input);
        let mut is_flushed = false;
        poll_fn(|cx| {
            if self.machine.state == CloseState::Closed {
                return Poll::Ready(());
            }
            if !is_flushed {
                is_flushed = self.state.poll_shutdown(cx).is_ready();
                self.sample(Moment::now());
            }
            if self.waits_for_peer() && self.state.poll_discard(cx).is_ready() {
                self.machine.peer_closed();
                self.sample(Moment::now());
            }
            self.poll(cx).map(drop)
        })
        .await;
    }

    /// A client that was refused memory may still be sending. Its input is discarded only after the
    /// refusal's delay.
    async fn wait_to_discard(&mut self) {
        if let Some(turn) = self.state.book_refusal() {
            self.state.head_since.set(Moment::NEVER);
            tokio::select! {
                () = turn => {}
                _ = poll_fn(|cx| self.poll(cx)) => {}
            }
        }
    }

    fn is_open(&self) -> bool {
        !matches!(
            self.machine.state,
            CloseState::Lingering { .. } | CloseState::Closed
        )
    }

    fn waits_for_peer(&self) -> bool {
        self.delivery.stalled_since != Moment::NEVER
            || self.machine.deadline(&self.facts(), self.timeouts()) != Moment::ZERO
    }

    fn timeouts(&self) -> &Timeouts {
        &self.state.service.timeouts
    }

    fn facts(&self) -> Facts {
        let (handle, delivery) = (&self.state.handle, &self.delivery);
        Facts {
            signal: handle.signal(),
            signalled: handle.signalled.get(),
            idle_since: match handle.is_idle() {
                true => handle.last_active.get(),
                false => Moment::NEVER,
            },
            // A protocol may stop reading while it cannot write.
            head_since: match self.state.is_write_blocked() {
                true => Moment::NEVER,
                false => self.state.head_since.get(),
            },
            stalled_since: delivery.stalled_since,
            last_received: delivery.last_received,
            last_sent: delivery.last_sent,
            needs_gap: self.needs_gap,
            may_stall: handle.is_upgraded() && self.is_open(),
        }
    }

    /// A socket turns writable only once much of its buffer is free, and acknowledgements wake no
    /// task. So while data is undelivered, the kernel is asked now and then.
    fn next_sample(&self) -> Moment {
        if self.delivery.stalled_since == Moment::NEVER {
            return Moment::NEVER;
        }
        let backoff = (SAMPLING[0] * (1 << self.delivery.samples.min(4))).min(SAMPLING[1]);
        let mut period = backoff.min(self.timeouts().io / 8);
        if let CloseState::Lingering { since, .. } = self.machine.state {
            period = period.min(self.delivery.sampled.since(since) / 4);
        }
        self.delivery.sampled + period.max(Duration::from_millis(5))
    }

    #[cold]
    fn step(&mut self, due: Moment) -> Option<Action> {
        let now = Moment::now().max(due);
        if due != Moment::ZERO {
            self.sample(now);
        }
        let facts = self.facts();
        let step = (self.machine).step(now, &facts, &self.state.service.timeouts)?;
        if let Some(limit) = step.limit {
            self.state.report(limit);
        }
        if step.action == Action::Close {
            self.state.close(step.limit == Some(Limit::IoTimeout));
        }
        Some(step.action)
    }

    fn sample(&mut self, now: Moment) {
        let (delivery, status) = (&mut self.delivery, self.state.tcp_status());
        delivery.sampled = now;
        delivery.samples = match status.unacknowledged {
            0 => 0,
            _ => delivery.samples.saturating_add(1),
        };
        (self.stall).moved(status.acknowledged.saturating_sub(delivery.acknowledged) as usize);
        let has_progressed = status.acknowledged != delivery.acknowledged
            || status.unacknowledged < delivery.unacknowledged;
        delivery.acknowledged = status.acknowledged;
        delivery.unacknowledged = status.unacknowledged;
        delivery.stalled_since = match status.unacknowledged {
            0 if !self.state.is_write_blocked() => Moment::NEVER,
            _ if has_progressed => now,
            _ => delivery.stalled_since.min(now),
        };
        // Two samples of one event can differ by a tick, which must not move the event's deadline.
        for (last, ago) in [
            (&mut delivery.last_received, status.since_data_received),
            (&mut delivery.last_sent, status.since_data_sent),
        ] {
            if now - ago > *last + KERNEL_TICK {
                *last = now - ago;
            }
        }
    }
}

impl Drop for Closer {
    fn drop(&mut self) {
        self.state.close(false);
        self.state.service.listener().open.decrement();
    }
}
