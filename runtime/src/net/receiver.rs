//! Receiving a message in pieces: the wait for memory, and the wait for the peer.

use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::ConnectionState;
use crate::memory::{Reservation, SMALL_MESSAGE};
use crate::os::clock::Moment;
use crate::os::timer::PeerTimer;

/// A message this small is covered by the charge for its connection or stream.
const UNCHARGED: usize = 4 * 1024;
/// While memory is short, a peer must send this much in each `BOSUN_IO_TIMEOUT`.
const MIN_PROGRESS: usize = 16 * 1024;
/// A message stops waiting for memory once no other has got through for this long, or for twice
/// `BOSUN_IO_TIMEOUT` if that is more.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// No memory came free in time.
#[derive(Debug, thiserror::Error)]
#[error("the service has no memory for this message; try again shortly")]
pub(crate) struct OutOfMemory;

pub(crate) struct MessageReceiver {
    pub(crate) reservation: Option<Reservation>,
    held_back_since: Moment,
    /// Since when less than [`MIN_PROGRESS`] has arrived, and how much has.
    slow_since: Moment,
    progress: usize,
    /// When to ask again whether a slow peer is in the way.
    next_check: Moment,
    timer: PeerTimer,
}

impl MessageReceiver {
    #[inline]
    pub(crate) fn new() -> Self {
        Self {
            reservation: None,
            held_back_since: Moment::NEVER,
            slow_since: Moment::NEVER,
            progress: 0,
            next_check: Moment::ZERO,
            timer: PeerTimer::default(),
        }
    }

    #[inline]
    pub(crate) fn received(&mut self, bytes: usize) {
        self.progress += bytes;
        if self.progress >= MIN_PROGRESS {
            self.restart();
        }
    }

    /// The time so far is not the peer's fault, or it has finished a message.
    #[inline]
    pub(crate) fn restart(&mut self) {
        (self.slow_since, self.progress) = (Moment::NEVER, 0);
    }

    /// As [`Reservation::poll_grow`], but it gives up in the end.
    #[inline]
    pub(crate) fn poll_reserve(
        &mut self,
        cx: &mut Context<'_>,
        connection: &ConnectionState,
        bytes: usize,
        size: usize,
        copies: usize,
    ) -> Poll<Result<(), OutOfMemory>> {
        if size <= UNCHARGED {
            return Poll::Ready(Ok(()));
        }
        let new = || Reservation::new(&connection.account);
        let reservation = self.reservation.get_or_insert_with(new);
        if reservation.poll_grow(cx, bytes, size, copies).is_ready() {
            self.held_back_since = Moment::NEVER;
            return Poll::Ready(Ok(()));
        }
        // The budget wakes its waiters several times a second, so this needs no timer.
        let now = Moment::now();
        self.restart();
        self.held_back_since = self.held_back_since.min(now);
        let longest = LONGEST_WAIT.max(2 * connection.service.timeouts.io);
        let turnover = connection.account.budget().last_turnover.get();
        match now.since(self.held_back_since.max(turnover)) < longest {
            true => Poll::Pending,
            false => Poll::Ready(Err(OutOfMemory)),
        }
    }

    /// Waits for the rest of a message. Ready once the peer has missed `due`, or has been slow for
    /// `BOSUN_IO_TIMEOUT` while others need what it holds.
    pub(crate) fn poll_stalled(
        &mut self,
        cx: &mut Context<'_>,
        connection: &ConnectionState,
        due: Moment,
    ) -> Poll<()> {
        let timeout = connection.service.timeouts.io;
        if self.slow_since == Moment::NEVER {
            self.slow_since = Moment::now();
        }
        loop {
            let check = self.next_check.max(self.slow_since + timeout);
            ready!(self.timer.poll(cx, due.min(check)));
            let (budget, now) = (connection.account.budget(), Moment::now());
            let holds_much =
                self.reservation.as_ref().map_or(0, Reservation::bytes) > SMALL_MESSAGE;
            if due <= check || budget.is_refusing(now) || (holds_much && budget.is_short(now)) {
                return Poll::Ready(());
            }
            self.next_check = now + timeout / 4;
        }
    }
}
