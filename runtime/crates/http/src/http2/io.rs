//! The stream that the h2 crate reads and writes, behind the [`Gate`].
//!
//! Two things that the h2 crate has no API for are also done here: timing a header block, and
//! sending GOAWAY without a ping.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bosun_engine::memory::{Charge, Kind};
use bosun_engine::net::Connection;
use bosun_engine::os::clock::Moment;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::frames::{Frames, GOAWAY};
use super::gate::Gate;
use crate::connection::HttpConnection;

/// How many of the h2 crate's automatic replies may be queued for a client that does not read:
/// while memory is plentiful, and otherwise.
const UNANSWERED: [usize; 2] = [4096, 64];
/// The bytes that one queued reply takes.
const ANSWER: usize = 1024;

/// What the stream shares with the connection's loop, on the same task.
pub(super) struct Control {
    pub(super) gate: Gate,
    /// The frames read since the last turn began, less one for each kilobyte that they carried.
    pub(super) frames: usize,
    /// The bytes read in this turn.
    pub(super) bytes: usize,
    /// A GOAWAY that refuses no stream is to be sent at the next flush.
    pub(super) is_goaway_due: bool,
}

pub(super) struct Http2Io {
    connection: Connection,
    http: Arc<HttpConnection>,
    control: Arc<Mutex<Control>>,
    frames: Frames,
    /// The charge for the unfinished headers and queued replies that the h2 crate holds.
    charge: Charge,
    /// What is left to write of a [`GOAWAY`]. Nothing else may be written before it.
    goaway: &'static [u8],
}

impl Http2Io {
    pub(super) fn new(
        connection: Connection,
        http: &Arc<HttpConnection>,
    ) -> (Self, Arc<Mutex<Control>>) {
        let control = Arc::new(Mutex::new(Control {
            gate: Gate::new(),
            frames: 0,
            bytes: 0,
            is_goaway_due: false,
        }));
        let io = Self {
            charge: http.net.account.charge(Kind::Overhead, 0),
            connection,
            http: Arc::clone(http),
            control: Arc::clone(&control),
            frames: Frames::default(),
            goaway: &[],
        };
        (io, control)
    }

    fn poll_goaway(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.goaway.is_empty() {
            match ready!(Pin::new(&mut self.connection).poll_write(cx, self.goaway))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.goaway = &self.goaway[count..],
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for Http2Io {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        let (net, mut control) = (&this.http.net, this.control.lock());
        let budget = net.account.budget();
        let is_tight = control.gate.unanswered() > 0 && !budget.usage().has_plenty();
        if !control.gate.may_read(UNANSWERED[usize::from(is_tight)]) {
            return Poll::Pending;
        }
        let start = buf.filled().len();
        if Pin::new(&mut this.connection)
            .poll_read(cx, buf)?
            .is_pending()
        {
            control.gate.found_empty();
            return Poll::Pending;
        }

        let bytes = &buf.filled()[start..];
        let scanned = this.frames.scan(bytes);
        let head_bytes = this.frames.head_bytes();
        if scanned.left_head {
            (net.head_since).set(head_bytes.map_or(Moment::NEVER, |_| Moment::now()));
        } else {
            this.http.admit_head(head_bytes.unwrap_or(0))?;
        }
        // An admitted message gets longer turns than the clients that are waiting or being refused.
        let cost = match budget.waiting() > 0 && net.account.has_transfer() {
            true => (bytes.len() / 16).max(scanned.frames * 64),
            false => bytes.len(),
        };
        let unanswered = if net.is_write_blocked() {
            scanned.frames
        } else {
            0
        };
        control.gate.has_read(cost, unanswered);
        control.bytes += bytes.len();
        control.frames += scanned.frames.saturating_sub(bytes.len() / 1024);
        (this.charge).set(head_bytes.unwrap_or(0) + control.gate.unanswered() * ANSWER);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Http2Io {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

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

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // The h2 crate flushes only between frames.
        if std::mem::take(&mut self.control.lock().is_goaway_due) {
            self.goaway = GOAWAY;
        }
        ready!(self.poll_goaway(cx))?;
        ready!(Pin::new(&mut self.connection).poll_flush(cx))?;
        if self.charge.bytes() > 0 {
            let head_bytes = self.frames.head_bytes();
            self.charge.set(head_bytes.unwrap_or(0));
            if self.control.lock().gate.flushed() {
                cx.waker().wake_by_ref();
            }
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.connection).poll_shutdown(cx)
    }
}
