//! The stream under a [`Framed`](super::Framed), which reads only what the budget has room for.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use bosun_engine::memory::{Charge, Kind, OutOfMemory, Progress, SMALL_MESSAGE, Ticket};
use bosun_engine::net::{Intake, Silence};
use bosun_engine::os::clock::Moment;
use bosun_engine::stats::Limit;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::Connection;

/// The initial size of the read buffer and of the write buffer.
pub(super) const BUFFER: usize = 4 * 1024;
/// A buffer that has held more bytes than this is freed once it is empty.
pub(super) const KEPT: usize = 2 * BUFFER;

pub(super) struct MeteredRead {
    pub(super) connection: Connection,
    pub(super) intake: Intake,
    /// The read buffer's length: exact between polls of the stream, and an upper bound during a
    /// poll.
    pub(super) buffered: usize,
    pub(super) most_buffered: usize,
    /// Since when the rest of a frame has been waited for.
    pub(super) waiting_since: Moment,
    /// The last read waited for the budget, and not for the peer.
    pub(super) is_held_back: bool,
    /// The handler has been given a frame, and has not read or sent anything since.
    pub(super) is_handling: bool,
    /// Reserves memory for the response to a request that has had to wait.
    turn: Option<Box<Ticket>>,
    /// Whether the last response was small. If so, the next request may use the margin above the
    /// budget.
    pub(super) is_light: bool,
    /// A task that waits for the sink to be flushed.
    pub(super) sink: Option<Waker>,
    pub(super) unsent: Charge,
}

impl MeteredRead {
    pub(super) fn new(connection: Connection) -> Self {
        Self {
            unsent: connection.state().account.charge(Kind::Payload, 0),
            intake: Intake::default(),
            buffered: 0,
            most_buffered: 0,
            waiting_since: Moment::NEVER,
            is_held_back: false,
            is_handling: false,
            turn: None,
            is_light: false,
            sink: None,
            connection,
        }
    }

    pub(super) fn fail(&self, limit: Limit, error: io::Error) -> io::Error {
        self.connection.state().report(limit);
        self.connection.fail(error)
    }

    /// Frees the last frame's memory. The handler is reading or sending again, so it has dealt with
    /// that frame.
    pub(super) fn settle(&mut self) {
        if std::mem::take(&mut self.is_handling) {
            self.intake.handled(0);
            self.turn = None;
        }
    }

    /// A small request may have a large response, and the protocol has no way to refuse a request.
    /// So while memory is short, a request that has arrived waits in the budget's queue.
    fn poll_request(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), OutOfMemory>> {
        if self.turn.is_none() {
            let usage = self.connection.state().account.budget().usage();
            if usage.used() <= usage.capacity || (self.is_light && usage.fits_margin(0)) {
                return Poll::Ready(Ok(()));
            }
            if self.buffered == 0 && self.connection.inner.poll_readable(cx).is_pending() {
                return Poll::Pending;
            }
        }
        let new = || Box::new(Ticket::for_request(&self.connection.state().account));
        let turn = self.turn.get_or_insert_with(new).poll_request(cx);
        self.is_held_back = turn.is_pending();
        turn
    }

    /// Waits until the budget allows a read, and returns the most bytes to read.
    fn poll_room(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        self.connection.check_readable()?;
        self.is_held_back = false;
        let max_frame = self.connection.state().account.budget().usual_message;
        let turn = match self.buffered {
            // Only the decoder knows whether the buffer holds one frame or several, so let it run
            // first.
            buffered if buffered > max_frame => {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            ..=BUFFER => {
                self.intake.handled(0);
                self.poll_request(cx)
            }
            buffered => {
                let (state, frame) = (
                    self.connection.state(),
                    Progress::open_ended(buffered, max_frame),
                );
                let turn = self.intake.poll_admit(cx, state, frame, false, |_| None);
                (self.is_held_back, self.turn) = (turn.is_pending(), None);
                turn
            }
        };
        if self.is_held_back {
            self.connection.set_idle(false);
            self.waiting_since = Moment::NEVER;
        }
        ready!(turn).map_err(|error| self.fail(Limit::Memory, io::Error::other(error)))?;
        Poll::Ready(Ok(self.buffered.clamp(KEPT, SMALL_MESSAGE)))
    }

    /// Waits for the rest of a frame. Ready once the peer has taken too long.
    #[cold]
    pub(super) fn poll_stalled(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.turn = None;
        let state = self.connection.state();
        self.waiting_since = self.waiting_since.min(Moment::now());
        let due = self.waiting_since + state.service.timeouts.io;
        let limit = match ready!(self.intake.poll_peer(cx, state, due, |_| None)) {
            Silence::TimedOut => Limit::IoTimeout,
            Silence::Cancelled => Limit::Memory,
        };
        Poll::Ready(Err(self.fail(limit, ErrorKind::TimedOut.into())))
    }

    /// Marks the connection as idle while it waits for the next frame.
    pub(super) fn rest(&mut self) {
        self.turn = None;
        self.intake.excuse_peer();
        self.connection.set_idle(true);
    }
}

impl AsyncRead for MeteredRead {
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
        self.intake.received(count);
        self.waiting_since = Moment::NEVER;
        self.buffered += count;
        self.most_buffered = self.most_buffered.max(self.buffered);
        Poll::Ready(Ok(()))
    }
}

/// `codec::Framed` encodes only if its I/O object is a writer. Bosun's `Framed` does the writing
/// itself.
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
