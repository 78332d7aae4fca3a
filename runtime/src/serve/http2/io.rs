//! The stream that the h2 crate reads and writes.
//!
//! The h2 crate reads until the socket is empty and keeps all that it has read, so this is where
//! reading is bounded. Two things that it has no call for are done here too: timing a header block,
//! and sending GOAWAY without a ping.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::frames::{Frames, GOAWAY};
use crate::memory::{Charge, Kind, Pressure};
use crate::net::Connection;
use crate::os::clock::Moment;
use crate::serve::head_limit::HeadLimit;

/// The most that one turn reads.
const TURN: usize = 64 * 1024;
/// While writes are blocked, each frame other than a handler's data may leave an answer queued.
/// Reading stops after this many, or the second number under memory pressure.
const UNANSWERED: [usize; 2] = [4096, 64];
const ANSWER: usize = 1024;

/// What the stream shares with the connection's loop, on the same task.
pub(super) struct Control {
    /// What this turn may still read.
    allowance: AtomicUsize,
    /// The allowance ran out before the socket did.
    has_more: AtomicBool,
    /// Frames that went to handlers.
    credit: AtomicUsize,
    is_goaway_due: AtomicBool,
}

impl Default for Control {
    /// The handshake has one turn's allowance.
    fn default() -> Self {
        Self {
            allowance: TURN.into(),
            has_more: false.into(),
            credit: 0.into(),
            is_goaway_due: false.into(),
        }
    }
}

impl Control {
    #[inline]
    pub(super) fn begin_turn(&self) {
        self.allowance.store(TURN, Relaxed);
        self.has_more.store(false, Relaxed);
    }

    /// Says whether the socket may hold more, for which no wake-up will come.
    #[inline]
    pub(super) fn end_reading(&self) -> bool {
        self.allowance.store(0, Relaxed);
        self.has_more.load(Relaxed)
    }

    pub(super) fn credit(&self, frames: usize) {
        self.credit.fetch_add(frames, Relaxed);
    }

    /// Has a GOAWAY that refuses no stream sent at the next flush.
    pub(super) fn send_goaway(&self) {
        self.is_goaway_due.store(true, Relaxed);
    }
}

pub(super) struct Http2Io {
    connection: Connection,
    control: Arc<Control>,
    frames: Frames,
    head: HeadLimit,
    /// For the frames read since writes became blocked.
    unanswered: Charge,
    is_reading_stopped: bool,
    /// What is left to write of a [`GOAWAY`]. Nothing else may be written before it.
    goaway: &'static [u8],
}

impl Http2Io {
    pub(super) fn new(connection: Connection, control: Arc<Control>) -> Self {
        Self {
            unanswered: connection.state().account.charge(Kind::Overhead, 0),
            connection,
            control,
            frames: Frames::default(),
            head: HeadLimit::default(),
            is_reading_stopped: false,
            goaway: &[],
        }
    }

    /// Whether a peer that does not read has sent as much as it may.
    #[cold]
    fn has_flooded(&mut self) -> bool {
        let credit = self.control.credit.swap(0, Relaxed) * ANSWER;
        (self.unanswered).set(self.unanswered.bytes().saturating_sub(credit));
        let is_tight = self.connection.state().account.pressure() >= Pressure::High;
        self.unanswered.bytes() >= UNANSWERED[usize::from(is_tight)] * ANSWER
    }

    #[inline]
    fn poll_goaway(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.goaway.is_empty() {
            match ready!(Pin::new(&mut self.connection).poll_write(cx, self.goaway))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.goaway = &self.goaway[count..],
            }
        }
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn scan(&mut self, bytes: &[u8]) {
        let (scanned, net) = (self.frames.scan(bytes), self.connection.state());
        if scanned.left_head {
            self.head.clear();
            net.head_since.set(match self.frames.head_bytes() {
                Some(_) => Moment::now(),
                None => Moment::NEVER,
            });
        }
        if net.is_write_blocked() {
            (self.unanswered).set(self.unanswered.bytes() + scanned.frames * ANSWER);
        }
    }
}

impl AsyncRead for Http2Io {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        let allowance = this.control.allowance.load(Relaxed);
        if allowance == 0 {
            return Poll::Pending;
        }
        if this.unanswered.bytes() > 0 && this.has_flooded() {
            // The next turn knows which of this one's frames went to handlers.
            this.control.has_more.store(allowance < TURN, Relaxed);
            this.is_reading_stopped = true;
            return Poll::Pending;
        }
        let head_bytes = this.frames.head_bytes().unwrap_or(0);
        ready!(this.head.poll_room(cx, this.connection.state(), head_bytes));

        let start = buf.filled().len();
        if Pin::new(&mut this.connection)
            .poll_read(cx, buf)?
            .is_pending()
        {
            this.control.allowance.store(0, Relaxed);
            return Poll::Pending;
        }
        let bytes = &buf.filled()[start..];
        this.scan(bytes);
        let left = allowance.saturating_sub(bytes.len());
        this.control.allowance.store(left, Relaxed);
        this.control.has_more.store(left == 0, Relaxed);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Http2Io {
    #[inline]
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    #[inline]
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_goaway(cx))?;
        Pin::new(&mut self.connection).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    #[inline]
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // The h2 crate flushes only between frames.
        if self.control.is_goaway_due.load(Relaxed) {
            self.control.is_goaway_due.store(false, Relaxed);
            self.goaway = GOAWAY;
        }
        ready!(self.poll_goaway(cx))?;
        ready!(Pin::new(&mut self.connection).poll_flush(cx))?;
        if self.unanswered.bytes() > 0 || self.is_reading_stopped {
            self.unanswered.set(0);
            if std::mem::take(&mut self.is_reading_stopped) {
                cx.waker().wake_by_ref();
            }
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.connection).poll_shutdown(cx)
    }
}
