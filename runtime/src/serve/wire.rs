//! The I/O object that hyper reads and writes.
//!
//! It holds the connection's slot, so an upgraded connection stays counted, and it lets go of a
//! peer that stops reading.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};

use super::alarm::Alarm;
use super::connection::Connection;
use super::frames::{Frames, NOTICE};
use crate::net::{Order, Roster, Slot, Transport};
use crate::os::clock::Moment;
use crate::os::socket;

pub(super) struct Wire {
    transport: Transport,
    /// Read from the socket, and not yet by hyper.
    ahead: Bytes,
    /// Present on HTTP/2.
    frames: Option<Box<Frames>>,
    /// What is left to write of a [`NOTICE`]. Nothing else may be written before it.
    notice: &'static [u8],
    parting: Parting,
    blocked: Option<Blocked>,
    alarm: Alarm,
    connection: Arc<Connection>,
    /// Last, so that the descriptor is closed before its permit is free.
    _slot: Slot,
}

/// How far an HTTP/2 connection is toward its close.
///
/// Its client writes while it reads, and a closed socket answers that with a reset, which destroys
/// whatever the kernel has yet to deliver. So the socket stays open until the client has it all.
#[derive(Clone, Copy, PartialEq)]
enum Parting {
    No,
    Announced,
    /// The write side is shut, and this is when the client's time to close its own runs out.
    Shut(Moment),
}

/// A write that the socket has not taken.
struct Blocked {
    progressed: Moment,
    checked: Moment,
    unacknowledged: Option<usize>,
}

impl Wire {
    pub(super) fn new(transport: Transport, slot: Slot, connection: Arc<Connection>) -> Self {
        Self {
            transport,
            ahead: Bytes::new(),
            frames: None,
            notice: &[],
            parting: Parting::No,
            blocked: None,
            alarm: Alarm::default(),
            connection,
            _slot: slot,
        }
    }

    pub(super) fn ahead(&self) -> &[u8] {
        &self.ahead
    }

    /// Puts back bytes that hyper read and did not use.
    pub(super) fn unread(&mut self, bytes: &[u8]) {
        self.ahead = [bytes, &self.ahead].concat().into();
    }

    /// From now on, keeps [`Connection::head_due`] for HTTP/2's header blocks.
    pub(super) fn begin_http2(&mut self) {
        if let Some(address) = self.transport.local_addr() {
            self.connection.local.get_or_init(|| address);
        }
        self.frames = Some(Box::default());
    }

    /// Waits, with no buffer, for the peer to send more. False if the connection should close.
    pub(super) async fn read_ahead(&mut self, due: Moment) -> bool {
        let mut alarm = Alarm::default();
        poll_fn(|cx| {
            let mut space = [MaybeUninit::uninit(); 2048];
            let mut buf = ReadBuf::uninit(&mut space);
            if let Poll::Ready(result) = self.transport.poll_read(cx, &mut buf) {
                self.ahead = [&self.ahead, buf.filled()].concat().into();
                return Poll::Ready(result.is_ok() && !buf.filled().is_empty());
            }
            let link = &self.connection.link;
            let due = match link.watch(cx.waker()) {
                Order::Stay | Order::Reconnect => due,
                Order::Leave => due.min(link.last_active.get() + Roster::QUIET),
                Order::Cut => return Poll::Ready(false),
            };
            alarm.poll(cx, due).map(|()| false)
        })
        .await
    }

    /// Closes without a reset. Closing over unread input sends one, and it can destroy a response
    /// that the client has yet to read, such as the 413 that says why.
    pub(super) async fn linger(mut self) {
        const LONGEST: Duration = Duration::from_secs(5);
        let _ = self.shutdown().await;
        let end = Moment::now() + LONGEST;
        while Moment::now() < end && self.read_ahead(Moment::now() + Roster::QUIET).await {
            self.ahead.clear();
        }
    }

    /// Whether the peer has yet to acknowledge data. A FIN counts as one byte.
    fn owes_bytes(&self) -> bool {
        self.transport.fd().and_then(socket::unacknowledged) > Some(1)
    }

    /// Discards input until the client closes, or has had everything for a while.
    fn poll_parted(&mut self, cx: &mut Context<'_>, due: Moment) -> Poll<io::Result<()>> {
        const PATIENCE: Duration = Duration::from_secs(2);
        self.parting = Parting::Shut(due);
        loop {
            let mut space = [MaybeUninit::uninit(); 2048];
            let mut buf = ReadBuf::uninit(&mut space);
            match self.transport.poll_read(cx, &mut buf) {
                Poll::Ready(Ok(())) if !buf.filled().is_empty() => {}
                Poll::Ready(_) => return Poll::Ready(Ok(())),
                Poll::Pending => break,
            }
        }
        if self.owes_bytes() {
            return self.poll_blocked(cx).map(Err);
        }
        let due = due.min(Moment::now() + PATIENCE);
        self.parting = Parting::Shut(due);
        self.alarm.poll(cx, due).map(Ok)
    }

    #[inline]
    fn poll_notice(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.notice.is_empty() {
            let write = self.transport.poll_write(cx, &[IoSlice::new(self.notice)]);
            match ready!(self.timed(cx, write))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.notice = &self.notice[count..],
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Passes on a write's result, or fails it if the peer has taken nothing for too long.
    #[inline]
    fn timed<T>(
        &mut self,
        cx: &mut Context<'_>,
        write: Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if write.is_pending() {
            return self.poll_blocked(cx).map(Err);
        }
        if self.blocked.take().is_some() {
            self.connection.write_blocked.store(false, Relaxed);
            self.connection.link.last_active.set(Moment::now());
        }
        write
    }

    fn poll_blocked(&mut self, cx: &mut Context<'_>) -> Poll<io::Error> {
        let connection = &self.connection;
        if connection.link.is_upgraded() {
            return self.poll_cut(cx);
        }
        connection.write_blocked.store(true, Relaxed);
        let timeout = connection.server.settings.io_timeout;
        let blocked = self.blocked.get_or_insert_with(|| {
            let now = Moment::now();
            Blocked {
                progressed: now,
                checked: now,
                unacknowledged: None,
            }
        });
        // A socket turns writable only once much of its buffer is free, which can take a slow
        // reader minutes. The kernel's count of unacknowledged bytes shows its progress sooner.
        loop {
            let give_up = blocked.progressed + timeout;
            ready!(self.alarm.poll(
                cx,
                give_up.min(blocked.checked + (timeout / 8).min(Duration::from_secs(1)))
            ));
            blocked.checked = Moment::now();
            let left = self.transport.fd().and_then(socket::unacknowledged);
            let before = std::mem::replace(&mut blocked.unacknowledged, left);
            if before != left {
                blocked.progressed = blocked.checked;
            } else if blocked.checked >= give_up {
                let why = "the peer read nothing for BOSUN_IO_TIMEOUT";
                return Poll::Ready(io::Error::new(io::ErrorKind::TimedOut, why));
            }
        }
    }

    /// An upgraded connection has no protocol loop to hear the order.
    fn poll_cut(&self, cx: &mut Context<'_>) -> Poll<io::Error> {
        match self.connection.link.watch(cx.waker()) {
            Order::Cut => Poll::Ready(io::ErrorKind::ConnectionAborted.into()),
            _ => Poll::Pending,
        }
    }
}

impl AsyncRead for Wire {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        if this.connection.link.is_upgraded()
            && let Poll::Ready(error) = this.poll_cut(cx)
        {
            return Poll::Ready(Err(error));
        }
        let start = buf.filled().len();
        if this.ahead.is_empty() {
            ready!(this.transport.poll_read(cx, buf))?;
        } else {
            let count = this.ahead.len().min(buf.remaining());
            buf.put_slice(&this.ahead[..count]);
            this.ahead.advance(count);
            if this.ahead.is_empty() {
                this.ahead = Bytes::new();
            }
        }
        if let Some(frames) = &mut this.frames {
            let connection = &this.connection;
            if frames.scan(&buf.filled()[start..]) {
                connection.head_due.set(match frames.is_in_head() {
                    true => Moment::now() + connection.server.settings.header_timeout,
                    false => Moment::NEVER,
                });
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Wire {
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
        ready!(self.poll_notice(cx))?;
        let write = self.transport.poll_write(cx, bufs);
        self.timed(cx, write)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    #[inline]
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // The h2 crate flushes only between frames.
        if self.connection.notice_due.load(Relaxed) {
            self.connection.notice_due.store(false, Relaxed);
            self.notice = NOTICE;
            self.parting = Parting::Announced;
        }
        ready!(self.poll_notice(cx))?;
        let flush = self.transport.poll_flush(cx);
        if self.parting != Parting::No && matches!(flush, Poll::Ready(Ok(()))) && self.owes_bytes()
        {
            // Counted as blocked, so that the connection is timed by the client's progress.
            return match self.poll_blocked(cx) {
                Poll::Ready(error) => Poll::Ready(Err(error)),
                Poll::Pending => flush,
            };
        }
        self.timed(cx, flush)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let due = match self.parting {
            Parting::Shut(due) => due,
            _ => {
                let shutdown = self.transport.poll_shutdown(cx);
                ready!(self.timed(cx, shutdown))?;
                Moment::NEVER
            }
        };
        match self.frames {
            Some(_) => self.poll_parted(cx, due),
            None => Poll::Ready(Ok(())),
        }
    }
}
