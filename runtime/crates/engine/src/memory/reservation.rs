//! The memory for the messages that arrive on one stream, one after another.
//!
//! A small message is charged as it arrives. A large message waits until its whole cost can be
//! reserved, and from then on is never held back. If its peer proves slow, faster messages may
//! borrow the part of the reservation that is still empty. A borrower whose peer proves slow too
//! goes back to the queue.

use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use super::account::{Account, Charge};
use super::budget::{OutOfMemory, Shortage};
use super::queue::Need;
use super::ticket::Ticket;
use super::usage::{Kind, SMALL_MESSAGE};
use crate::os::clock::Moment;
use crate::os::timer::PeerTimer;

/// A message costs its bytes, and as much again for what its handler makes of them.
pub(super) const COPIES: usize = 2;
/// A peer is slow if, at its pace over one such period, the rest of the message would take more
/// than [`PERIODS`] periods.
pub(super) const PACE_PERIOD: Duration = Duration::from_millis(500);
pub(super) const PERIODS: usize = 8;

/// How much of a message has arrived.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub seen: usize,
    /// The message's full length or, if that is unknown, the length to reserve for.
    pub length: usize,
}

impl Progress {
    /// For a message that does not announce its length. Once such a message is large, its length is
    /// taken to be `usual`, and beyond that the next power of two.
    pub fn open_ended(seen: usize, usual: usize) -> Self {
        let length = match seen {
            ..=SMALL_MESSAGE => seen,
            _ if seen <= usual => usual,
            _ => seen.checked_next_power_of_two().unwrap_or(seen),
        };
        Self { seen, length }
    }

    /// Whether the message is arriving too slowly, or is complete. One period ago, `before` bytes
    /// had arrived.
    pub(super) fn is_slow_since(self, before: usize) -> bool {
        let Self { seen, length } = self;
        seen >= length || seen.saturating_sub(before) * PERIODS < length - seen
    }
}

/// The bytes that a peer can make Bosun hold while a message waits for memory.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Backlog {
    /// Buffers and flow-control windows, which are charged elsewhere as they fill.
    pub(crate) in_process: usize,
    pub(crate) in_socket: usize,
}

pub struct Reservation {
    /// The bytes that have arrived, or the buffer that an earlier message has left.
    held: Charge,
    transfer: Option<Box<Transfer>>,
}

/// A large message, from when it joins the queue until the handler has dealt with it.
struct Transfer {
    ticket: Ticket,
    /// The length that the ticket is for.
    reserved: usize,
    message: Progress,
    /// Charges the socket's receive buffer while the message waits.
    socket: Charge,
    is_slow: bool,
    /// When the current [`PACE_PERIOD`] began, and how many bytes had arrived by then.
    period: (Moment, usize),
    timer: PeerTimer,
}

impl Reservation {
    pub(crate) fn new(account: &Arc<Account>) -> Self {
        Self {
            held: account.charge(Kind::Payload, 0),
            transfer: None,
        }
    }

    pub fn held(&self) -> usize {
        self.held.bytes()
    }

    /// Whether a large message has been admitted.
    pub(crate) fn is_admitted(&self) -> bool {
        (self.transfer.as_ref()).is_some_and(|transfer| transfer.ticket.is_admitted())
    }

    /// Whether the admitted message uses borrowed memory, and so may have to wait again.
    pub(crate) fn is_borrowed(&self) -> bool {
        (self.transfer.as_ref()).is_some_and(|transfer| transfer.ticket.is_borrowed())
    }

    /// Waits until the budget has room for `message`.
    ///
    /// `may_refuse` means that no work has been done for the message's request yet.
    pub(crate) fn poll_admit(
        &mut self,
        cx: &mut Context<'_>,
        message: Progress,
        may_refuse: bool,
        backlog: impl FnOnce(&Waker) -> Backlog,
    ) -> Poll<Result<(), OutOfMemory>> {
        if self.transfer.is_none() && message.length <= SMALL_MESSAGE {
            return Poll::Ready(self.grow_small(message.seen, may_refuse));
        }
        if (self.transfer.as_ref()).is_none_or(|transfer| transfer.reserved < message.length) {
            self.enqueue(message, Need::Message)?;
        }
        let transfer = self.transfer.as_mut().expect("it has just been made");
        ready!(transfer.poll_turn(cx, self.held.bytes(), backlog))?;
        self.held.grow_to(message.seen);
        transfer.message = message;
        transfer.promise(self.held.bytes());
        Poll::Ready(Ok(()))
    }

    /// Call this while waiting for the peer, so that a slow peer's reservation is lent to other
    /// messages.
    pub(crate) fn watch_pace(
        &mut self,
        cx: &mut Context<'_>,
        backlog: impl FnOnce(&Waker) -> Backlog,
    ) {
        let held = self.held.bytes();
        if let Some(transfer) = &mut self.transfer
            && transfer.poll_slow(cx).is_ready()
        {
            let message = transfer.message;
            transfer.is_slow = true;
            transfer.promise(held);
            let usage = self.held.account().budget().usage();
            let is_overbooked = usage.used() - usage.promised + usage.lendable > usage.capacity;
            if message.seen >= message.length {
                // The message is complete, and its reader is waiting for the next message.
                self.transfer = None;
            } else if transfer.ticket.is_borrowed() && is_overbooked {
                // This fails only for a message that is too large, and this one was admitted
                // before.
                let _ = self.enqueue(message, Need::SlowMessage);
            } else {
                transfer.ticket.slowed(held);
            }
        }
        if let Some(transfer) = &mut self.transfer {
            // If the message is refused, `poll_admit` reports that when more bytes arrive.
            let _ = transfer.poll_turn(cx, held, backlog);
        }
    }

    /// Notes that no more of the message will be read.
    pub(crate) fn finish(&mut self) {
        self.transfer
            .take_if(|transfer| !transfer.ticket.is_admitted());
        if let Some(transfer) = &mut self.transfer {
            transfer.message.length = transfer.message.seen;
            transfer.promise(self.held.bytes());
        }
    }

    /// The message has been handled, and has left a buffer of `kept` bytes behind.
    pub fn handled(&mut self, kept: usize) {
        self.held.set(kept);
        self.transfer = None;
    }

    fn grow_small(&mut self, bytes: usize, may_refuse: bool) -> Result<(), OutOfMemory> {
        let account = self.held.account();
        if may_refuse && bytes > self.held.bytes() && !account.admits_request(false) {
            account.budget().note(Shortage::Refused);
            return Err(OutOfMemory);
        }
        self.held.try_grow_to(bytes)
    }

    #[cold]
    fn enqueue(&mut self, message: Progress, need: Need) -> Result<(), OutOfMemory> {
        self.transfer = None;
        let (account, is_slow) = (self.held.account(), need == Need::SlowMessage);
        let whole = message.length.saturating_mul(COPIES);
        if whole > account.budget().planned / 2 * 3 {
            account.budget().note(Shortage::Refused);
            return Err(OutOfMemory);
        }
        self.transfer = Some(Box::new(Transfer {
            ticket: Ticket::new(
                account,
                need,
                whole.saturating_sub(self.held.bytes()).max(1),
            ),
            reserved: message.length,
            message,
            socket: account.charge(Kind::Socket, 0),
            is_slow,
            period: (Moment::NEVER, 0),
            timer: PeerTimer::default(),
        }));
        Ok(())
    }
}

impl Transfer {
    fn poll_turn(
        &mut self,
        cx: &mut Context<'_>,
        held: usize,
        backlog: impl FnOnce(&Waker) -> Backlog,
    ) -> Poll<Result<(), OutOfMemory>> {
        if self.ticket.is_admitted() {
            return Poll::Ready(Ok(()));
        }
        let backlog = backlog(cx.waker());
        let in_socket = backlog.in_socket.min(self.reserved);
        let kept = match held {
            ..=SMALL_MESSAGE => held,
            // The bytes are part of this message, which was admitted before its peer proved slow.
            _ if self.is_slow => SMALL_MESSAGE,
            // The bytes are from the stream's earlier messages, whose responses have a buffer of
            // the same size.
            _ => held * COPIES,
        };
        let turn = (self.ticket).poll(cx, kept + backlog.in_process + in_socket);
        self.socket
            .set(if turn.is_pending() { in_socket } else { 0 });
        if self.is_slow && self.ticket.is_admitted() {
            self.promise(held);
            self.ticket.slowed(held);
        }
        turn
    }

    fn promise(&mut self, held: usize) {
        let is_lendable = self.is_slow && self.message.seen < self.message.length;
        let whole = self.message.length * COPIES;
        self.ticket.promise(whole.saturating_sub(held), is_lendable);
    }

    /// Ready once the peer proves slow, or once a complete message has been followed by a period of
    /// silence.
    fn poll_slow(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Progress { seen, length } = self.message;
        if !self.ticket.is_admitted() || (self.is_slow && seen < length) {
            return Poll::Pending;
        }
        loop {
            if self.period.0 != Moment::NEVER {
                ready!(self.timer.poll(cx, self.period.0 + PACE_PERIOD));
                if self.message.is_slow_since(self.period.1) {
                    return Poll::Ready(());
                }
            }
            self.period = (Moment::now(), seen);
        }
    }
}
