//! The time and the memory that a request's incomplete headers may take.

use std::task::{Context, Poll};

use crate::memory::{Reservation, SMALL_MESSAGE};
use crate::net::ConnectionState;
use crate::os::clock::Moment;

/// Headers up to this size fit the buffer that the connection is charged for.
pub(super) const UNCHARGED: usize = 4 * 1024;

#[derive(Default)]
pub(super) struct HeadLimit(Option<Box<Reservation>>);

impl HeadLimit {
    /// Waits until there is room to read more of headers that have come to `bytes`.
    #[inline]
    pub(super) fn poll_room(
        &mut self,
        cx: &mut Context<'_>,
        connection: &ConnectionState,
        bytes: usize,
    ) -> Poll<()> {
        if bytes < UNCHARGED {
            return Poll::Ready(());
        }
        let new = || Box::new(Reservation::new(&connection.account));
        // Unfinished headers wait as large messages do.
        let size = bytes + SMALL_MESSAGE;
        let room = self.0.get_or_insert_with(new).poll_grow(cx, bytes, size, 1);
        if room.is_pending() {
            connection.head_since.set(Moment::now());
        }
        room
    }

    /// The headers' buffer is free.
    #[inline]
    pub(super) fn clear(&mut self) {
        self.0 = None;
    }
}
