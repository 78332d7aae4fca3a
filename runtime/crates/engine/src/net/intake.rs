//! The one meter of inbound messages, under every protocol. It waits for memory, and for the peer.
//!
//! A protocol only tells its [`Intake`] where each message begins and ends.

use std::task::{Context, Poll, Waker, ready};

use super::ConnectionState;
use crate::memory::{Backlog, OutOfMemory, Progress, Reservation, SMALL_MESSAGE, Stall, UNCHARGED};
use crate::os::clock::Moment;
use crate::os::timer::PeerTimer;

/// About how many bytes a stream or a connection takes beside the message that it is reading.
const STATE: usize = 3 * UNCHARGED;

/// Why the wait for a peer has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Silence {
    TimedOut,
    /// Other connections need the memory that this stream holds.
    Cancelled,
}

/// Meters the messages of one stream. A message of up to [`UNCHARGED`] bytes never touches the
/// budget.
#[derive(Default)]
pub struct Intake {
    reservation: Option<Reservation>,
    stall: Stall,
    timer: PeerTimer,
}

impl Intake {
    /// The bytes that have arrived of the current message, or the buffer that an earlier message
    /// has left.
    pub fn held(&self) -> usize {
        self.reservation.as_ref().map_or(0, Reservation::held)
    }

    /// Waits until the budget has room for `message`.
    ///
    /// `may_refuse` means that no work has been done for the message's request yet. `window`
    /// returns the bytes that an HTTP/2 stream has buffered, and `None` for other protocols, whose
    /// input waits in the socket.
    pub fn poll_admit(
        &mut self,
        cx: &mut Context<'_>,
        connection: &ConnectionState,
        message: Progress,
        may_refuse: bool,
        window: impl FnOnce(&Waker) -> Option<usize>,
    ) -> Poll<Result<(), OutOfMemory>> {
        if message.seen <= UNCHARGED && message.length <= SMALL_MESSAGE {
            return Poll::Ready(Ok(()));
        }
        let new = || Reservation::new(&connection.account);
        let reservation = self.reservation.get_or_insert_with(new);
        let was_admitted = reservation.is_admitted();
        let turn = reservation.poll_admit(cx, message, may_refuse, |waker| {
            backlog(connection, window(waker))
        });
        if turn.is_pending() {
            self.stall.clear();
        } else if !was_admitted && reservation.is_admitted() {
            // With borrowed memory, the receive buffer grows only as the peer proves to be fast.
            let remaining = if reservation.is_borrowed() {
                0
            } else {
                message.length.saturating_sub(message.seen)
            };
            connection.expect_message(remaining);
        }
        turn
    }

    pub fn received(&mut self, bytes: usize) {
        self.stall.moved(bytes);
    }

    /// Waits for the peer to send more of a message, until `due` at the latest.
    pub fn poll_peer(
        &mut self,
        cx: &mut Context<'_>,
        connection: &ConnectionState,
        due: Moment,
        window: impl FnOnce(&Waker) -> Option<usize>,
    ) -> Poll<Silence> {
        if let Some(reservation) = &mut self.reservation {
            reservation.watch_pace(cx, |waker| backlog(connection, window(waker)));
        }
        let (budget, held) = (connection.account.budget(), self.held() + STATE);
        if self.stall.poll_cancelled(cx, budget, held).is_ready() {
            return Poll::Ready(Silence::Cancelled);
        }
        ready!(self.timer.poll(cx, due));
        Poll::Ready(Silence::TimedOut)
    }

    /// Stops timing the peer, because no message is incomplete or the peer has a response to read
    /// first.
    pub fn excuse_peer(&mut self) {
        self.stall.clear();
    }

    /// Notes that the message has ended, perhaps below the length that was reserved.
    pub fn finish(&mut self) {
        self.reservation.iter_mut().for_each(Reservation::finish);
    }

    /// The message has been handled, and has left a buffer of `kept` bytes behind.
    pub fn handled(&mut self, kept: usize) {
        if let Some(reservation) = &mut self.reservation {
            reservation.handled(kept);
        }
    }

    /// Hands over the reservation, for a message that outlives its reader.
    pub fn take_reservation(&mut self) -> Option<Reservation> {
        self.finish();
        self.reservation.take()
    }
}

fn backlog(connection: &ConnectionState, window: Option<usize>) -> Backlog {
    match window {
        // The extra quarter is the frame that has been read already.
        Some(buffered) => Backlog {
            in_process: SMALL_MESSAGE / 4 + buffered.max(SMALL_MESSAGE),
            in_socket: 0,
        },
        None => Backlog {
            in_process: 2 * UNCHARGED,
            in_socket: connection.receive_buffer(),
        },
    }
}
