//! The stream under a [`Framed`](super::Framed), which reads only what the budget has room for.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::Connection;
use crate::memory::{Charge, Kind, SMALL_MESSAGE};
use crate::net::MessageReceiver;
use crate::os::clock::Moment;
use crate::stats::Limit;

/// What each buffer starts with.
pub(super) const BUFFER: usize = 4 * 1024;
/// A buffer that has held more is freed once it is empty.
pub(super) const KEPT: usize = 2 * BUFFER;
/// The buffer, and what the decoder makes of it.
const COPIES: usize = 2;

pub(super) struct MeteredRead {
    pub(super) connection: Connection,
    pub(super) receiver: MessageReceiver,
    /// The read buffer's length: exact between polls of the stream, and an upper bound during one.
    pub(super) buffered: usize,
    pub(super) most_buffered: usize,
    /// Since when the rest of a frame has been waited for.
    pub(super) waiting_since: Moment,
    /// The last read waited for the budget, and not for the peer.
    pub(super) is_held_back: bool,
    /// Since when the budget has had no room for this connection's next request.
    short_since: Moment,
    /// The last request was read all the same, so its answer must be small.
    pub(super) is_over_budget: bool,
    /// A task that waits for the sink to be flushed.
    pub(super) sink: Option<Waker>,
    pub(super) unsent: Charge,
    _buffers: Charge,
}

impl MeteredRead {
    pub(super) fn new(connection: Connection) -> Self {
        let account = &connection.state().account;
        Self {
            _buffers: account.charge(Kind::Overhead, 2 * BUFFER),
            unsent: account.charge(Kind::Payload, 0),
            receiver: MessageReceiver::new(),
            buffered: 0,
            most_buffered: 0,
            waiting_since: Moment::NEVER,
            is_held_back: false,
            short_since: Moment::NEVER,
            is_over_budget: false,
            sink: None,
            connection,
        }
    }

    pub(super) fn fail(&self, limit: Limit, error: io::Error) -> io::Error {
        self.connection.state().report(limit);
        self.connection.fail(error)
    }

    /// Whether the memory is held by peers that do not read, so that waiting will not free it soon.
    #[cold]
    fn is_budget_stuck(&mut self) -> bool {
        let (state, now) = (self.connection.state(), Moment::now());
        self.short_since = self.short_since.min(now);
        let since = self
            .short_since
            .max(state.account.budget().last_turnover.get());
        now.since(since) >= state.service.timeouts.io / 16
    }

    /// Waits until the budget allows a read, and returns how large a one.
    #[inline]
    fn poll_room(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        self.is_held_back = false;
        let account = &self.connection.state().account;
        let max_frame = account.budget().usual_message;
        let (bytes, size) = match self.buffered {
            // Only the decoder knows whether that is one frame, so it gets its turn first.
            buffered if buffered > max_frame => {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            ..=BUFFER => {
                // An overdraft lasts until the answer has gone, or each waiter would get one in turn.
                if self.unsent.bytes() == 0 {
                    self.receiver.reservation = None;
                }
                self.is_over_budget = false;
                if account.is_within_budget() {
                    self.short_since = Moment::NEVER;
                    return Poll::Ready(Ok(KEPT));
                }
                // A small request may have a large answer, so it waits too, once there is one.
                self.connection.check_readable()?;
                if self.buffered == 0 && self.connection.inner.poll_readable(cx).is_pending() {
                    return Poll::Pending;
                }
                if self.is_budget_stuck() {
                    self.is_over_budget = true;
                    return Poll::Ready(Ok(KEPT));
                }
                // It waits as the end of a large message does.
                (self.buffered + KEPT, SMALL_MESSAGE + 1)
            }
            buffered @ ..=SMALL_MESSAGE => (2 * buffered, SMALL_MESSAGE),
            buffered => (buffered + SMALL_MESSAGE, max_frame),
        };
        self.connection.set_idle(false);
        let state = self.connection.state();
        match self.receiver.poll_reserve(cx, state, bytes, size, COPIES) {
            Poll::Ready(Ok(())) => Poll::Ready(Ok(bytes - self.buffered)),
            Poll::Ready(Err(error)) => {
                Poll::Ready(Err(self.fail(Limit::Memory, io::Error::other(error))))
            }
            Poll::Pending => {
                (self.is_held_back, self.waiting_since) = (true, Moment::NEVER);
                Poll::Pending
            }
        }
    }

    /// Waits for the rest of a frame. Ready once the peer has taken too long.
    #[cold]
    pub(super) fn poll_stalled(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let state = self.connection.state();
        self.waiting_since = self.waiting_since.min(Moment::now());
        let due = self.waiting_since + state.service.timeouts.io;
        ready!(self.receiver.poll_stalled(cx, state, due));
        Poll::Ready(Err(self.fail(Limit::IoTimeout, ErrorKind::TimedOut.into())))
    }
}

impl AsyncRead for MeteredRead {
    #[inline]
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = ready!(self.poll_room(cx))?;
        let before = buf.filled().len();
        if room >= buf.remaining() {
            ready!(self.connection.poll_receive(cx, buf))?;
        } else {
            let mut part = ReadBuf::new(buf.initialize_unfilled_to(room));
            ready!(self.connection.poll_receive(cx, &mut part))?;
            let count = part.filled().len();
            buf.advance(count);
        }
        let count = buf.filled().len() - before;
        self.connection.set_idle(false);
        self.receiver.received(count);
        self.waiting_since = Moment::NEVER;
        self.buffered += count;
        self.most_buffered = self.most_buffered.max(self.buffered);
        Poll::Ready(Ok(()))
    }
}

/// `codec::Framed` encodes only for a writer. Bosun's does the writing itself.
impl AsyncWrite for MeteredRead {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.connection).poll_write(cx, buf)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.connection).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.connection).poll_shutdown(cx)
    }
}
