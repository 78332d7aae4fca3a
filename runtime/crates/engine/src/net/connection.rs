//! A connection as its protocol sees it: a byte stream, and the state that goes with the stream.
//!
//! The socket is shared between the [`Connection`], which a protocol library or a handler may own,
//! and the [`Closer`](super::Closer), which outlives the `Connection`. The socket's lock is
//! contended only if a handler moves the connection to another thread.

use std::any::Any;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::{Context, Poll, Waker, ready};

use bytes::{Buf, Bytes};
use crossbeam_utils::atomic::AtomicCell;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_rustls::server::TlsStream;

use super::receive_buffer::{self, ReceiveBuffer};
use super::send_buffer::SendBuffer;
use super::socket_io::SocketIo;
use super::{
    Admitted, CloseSignal, ConnectionHandle, Driver, NetContext, PeerCertificates, Slot, Socket,
    SocketPointer, Transport,
};
use crate::memory::{Account, Refusal, SMALL_MESSAGE};
use crate::os::clock::{AtomicMoment, Moment};
use crate::os::socket::TcpStatus;
use crate::stats::Limit;

/// The byte stream. Dropping it lets the [`Closer`](super::Closer) finish.
pub struct Connection(Arc<ConnectionState>);

pub struct ConnectionState {
    pub service: Arc<NetContext>,
    pub handle: Arc<ConnectionHandle>,
    pub account: Arc<Account>,
    pub peer: SocketAddr,
    pub worker: usize,
    pub accepted: Moment,
    /// Since when a request's headers have been incomplete, or `NEVER`. The protocol updates this
    /// field.
    pub head_since: AtomicMoment,
    write_blocked: AtomicBool,
    /// The kernel holds enough of the connection's output for the budget to be charged.
    has_backlog: AtomicBool,
    pub(super) discard: AtomicCell<Discard>,
    released: AtomicBool,
    io: Mutex<SocketIo>,
}

/// When to read and discard the input that is still arriving after the protocol has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Discard {
    Usual,
    /// After the delay of a [`Refusal`], since the client has been refused memory.
    InTurn,
    /// At once, since the client has already waited for its [`Refusal`].
    AtOnce,
    /// Never, since too many refusals were waiting.
    Never,
}

impl Connection {
    /// Registers an admitted connection with the current runtime.
    pub(crate) fn open(
        service: &Arc<NetContext>,
        mut admitted: Admitted,
        slot: &Arc<Slot>,
        driver: &Driver,
    ) -> io::Result<Self> {
        admitted.transport.attach(driver, slot)?;
        let state = Arc::new(ConnectionState {
            service: Arc::clone(service),
            handle: Arc::clone(&slot.registration.handle),
            account: Account::new(&service.budget, slot.worker()),
            peer: admitted.peer,
            worker: slot.worker(),
            accepted: admitted.accepted,
            head_since: AtomicMoment::new(Moment::NEVER),
            write_blocked: AtomicBool::new(false),
            has_backlog: AtomicBool::new(false),
            discard: AtomicCell::new(Discard::Usual),
            released: AtomicBool::new(false),
            io: Mutex::new(SocketIo::new(admitted.transport)),
        });
        Ok(Self(state))
    }

    pub fn state(&self) -> &Arc<ConnectionState> {
        &self.0
    }

    /// Waits for more bytes, without holding a buffer. Returns all the bytes that later reads will
    /// begin with, or `None` at the end of the stream.
    pub(super) fn poll_peek(&mut self, cx: &mut Context<'_>) -> Poll<Option<Bytes>> {
        let mut space = [MaybeUninit::uninit(); 2048];
        let mut buf = ReadBuf::uninit(&mut space);
        let mut io = self.0.io.lock();
        if ready!(io.poll_read(cx, &mut buf)).is_err() || buf.filled().is_empty() {
            return Poll::Ready(None);
        }
        io.peeked = [&io.peeked, buf.filled()].concat().into();
        Poll::Ready(Some(io.peeked.clone()))
    }

    /// Ready once a read would not wait.
    pub fn poll_readable(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if !self.0.io.lock().peeked.is_empty() || self.poll_peek(cx).is_ready() {
            return Poll::Ready(());
        }
        remember(&mut self.0.io.lock().wakers[0], cx);
        Poll::Pending
    }

    /// Puts back bytes that were read and not used. Returns whether any bytes are buffered for the
    /// next read.
    pub fn unread(&mut self, bytes: &[u8]) -> bool {
        let mut io = self.0.io.lock();
        io.peeked = [bytes, &io.peeked].concat().into();
        !io.peeked.is_empty()
    }
}

impl ConnectionState {
    /// Whether the last write found the socket full.
    pub fn is_write_blocked(&self) -> bool {
        self.write_blocked.load(Relaxed)
    }

    /// Whether the peer has left so much output unread that its progress must be watched.
    pub(super) fn is_behind(&self) -> bool {
        self.is_write_blocked() || self.has_backlog.load(Relaxed)
    }

    /// The most unread input that the socket can hold.
    pub(super) fn receive_buffer(&self) -> usize {
        self.io.lock().transport.socket().receive_buffer()
    }

    /// Whether the connection's next message would probably wait for memory, with a receive buffer
    /// larger than a waiter's fair share.
    pub fn is_costly_to_keep(&self) -> bool {
        let room = self.account.budget().room_for_each_waiter();
        room.is_some_and(|room| self.receive_buffer() > room.max(2 * SMALL_MESSAGE))
    }

    /// Makes room in the socket for `bytes` of a message that has been admitted.
    pub(super) fn expect_message(&self, bytes: usize) {
        let most = match self.account.budget().room_for_each_waiter() {
            None => None,
            Some(_) if self.handle.is_pinned() => Some(receive_buffer::HELD),
            Some(room) => receive_buffer::within(room, self.tcp_status().round_trip),
        };
        self.with_receive_buffer(|buffer, fd| buffer.expect(fd, bytes, most));
    }

    fn with_receive_buffer(&self, change: impl FnOnce(&mut ReceiveBuffer, BorrowedFd<'_>)) {
        let SocketIo {
            transport,
            receive_buffer,
            ..
        } = &mut *self.io.lock();
        if let Some(fd) = transport.socket().fd() {
            change(receive_buffer, fd);
        }
    }

    /// Schedules the delayed refusal of a client that goes on sending to the socket meanwhile.
    /// `None` if too many refusals are waiting, and the client is turned away.
    pub fn book_refusal(&self) -> Option<Refusal> {
        self.with_receive_buffer(ReceiveBuffer::hold);
        let refusal = self.book_or_turn_away(self.receive_buffer());
        self.discard.store(if refusal.is_some() {
            Discard::AtOnce
        } else {
            Discard::Never
        });
        refusal
    }

    /// As [`book_refusal`](Self::book_refusal), for an HTTP/2 stream, whose data is dropped as it
    /// arrives.
    pub fn book_stream_refusal(&self) -> Option<Refusal> {
        self.book_or_turn_away(0)
    }

    fn book_or_turn_away(&self, in_socket: usize) -> Option<Refusal> {
        let refusal = Refusal::book(&self.account, in_socket);
        if refusal.is_none() {
            self.turn_away();
        }
        refusal
    }

    /// Closes the connection once its requests have ended. The client then reconnects, and waits in
    /// the listen queue, where it takes none of the pod's memory.
    #[cold]
    pub fn turn_away(&self) {
        if self.handle.signal() < CloseSignal::Drain {
            self.service.turned_away.set(Moment::now());
            self.report(Limit::Memory);
            self.handle.send(CloseSignal::Drain);
        }
    }

    pub fn local_addr(&self) -> Option<SocketAddr> {
        self.io.lock().transport.socket().local_addr()
    }

    pub fn is_tls(&self) -> bool {
        matches!(self.io.lock().transport, Transport::Tls(_))
    }

    /// Calls `read` with the TLS stream, if the connection has TLS and its listener chose the
    /// pointer type `P`.
    pub fn with_tls<P: SocketPointer, T>(
        &self,
        read: impl FnOnce(&TlsStream<Pin<P>>) -> T,
    ) -> Option<T> {
        match &self.io.lock().transport {
            Transport::Plain(_) => None,
            Transport::Tls(tls) => (&**tls as &dyn Any).downcast_ref().map(read),
        }
    }

    pub fn peer_certificates(&self) -> Option<PeerCertificates> {
        let chain = match &self.io.lock().transport {
            Transport::Plain(_) => return None,
            Transport::Tls(tls) => tls.session().peer_certificates()?.to_vec(),
        };
        Some(PeerCertificates(Arc::new(chain)))
    }

    pub fn tcp_status(&self) -> TcpStatus {
        let mut io = self.io.lock();
        let fd = io.transport.socket().fd();
        let status = fd.and_then(|fd| io.monitor.status(fd)).unwrap_or_default();
        // A protocol may stop reading while it cannot write.
        let unread = fd
            .filter(|_| self.is_write_blocked())
            .and_then(|fd| rustix::io::ioctl_fionread(fd).ok());
        (io.send_buffer).measured(
            &self.account,
            status.unacknowledged + unread.unwrap_or(0) as usize,
        );
        self.has_backlog.store(io.send_buffer.is_charged(), Relaxed);
        status
    }

    /// Counts and logs that this connection is being closed for `limit`.
    pub fn report(&self, limit: Limit) {
        if limit == Limit::Memory {
            let _ = self
                .discard
                .compare_exchange(Discard::Usual, Discard::InTurn);
        }
        self.service.report(limit, self.peer);
    }

    pub fn wake_reader(&self) {
        let reader = self.io.lock().wakers[0].take();
        reader.into_iter().for_each(Waker::wake);
    }

    /// Whether the [`Connection`] has been dropped.
    pub fn is_released(&self) -> bool {
        self.released.load(Acquire)
    }

    /// Reads and drops input. Ready at the end of the stream.
    pub(super) fn poll_discard(&self, cx: &mut Context<'_>) -> Poll<()> {
        let mut space = [MaybeUninit::uninit(); 32 * 1024];
        let mut io = self.io.lock();
        loop {
            let mut buf = ReadBuf::uninit(&mut space);
            if ready!(io.poll_read(cx, &mut buf)).is_err() || buf.filled().is_empty() {
                return Poll::Ready(());
            }
        }
    }

    pub(super) fn poll_shutdown(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.write(cx, |io, cx| {
            if !io.is_shut_down {
                ready!(io.transport.poll_shutdown(cx))?;
                io.is_shut_down = true;
            }
            Poll::Ready(Ok(()))
        })
    }

    /// Closes the socket. With `reset`, unsent data is dropped and the peer gets a TCP reset.
    pub(super) fn close(&self, reset: bool) {
        let mut io = self.io.lock();
        if reset {
            io.transport.socket().abort();
        }
        io.transport = Transport::Plain(Socket::Closed);
        io.send_buffer = SendBuffer::default();
        let wakers = std::mem::take(&mut io.wakers);
        drop(io);
        if !self.is_released() {
            wakers.into_iter().flatten().for_each(Waker::wake);
        }
    }

    fn write<T>(
        &self,
        cx: &mut Context<'_>,
        operation: impl FnOnce(&mut SocketIo, &mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        let mut io = self.io.lock();
        let result = operation(&mut io, cx);
        if result.is_pending() {
            remember(&mut io.wakers[1], cx);
        }
        let before = (self.is_write_blocked(), self.is_behind());
        self.write_blocked.store(result.is_pending(), Relaxed);
        self.has_backlog.store(io.send_buffer.is_charged(), Relaxed);
        // The writer may be on a different task from the closer, which must learn of the backlog.
        if (self.is_write_blocked(), self.is_behind()) > before && self.handle.is_pinned() {
            self.handle.wake();
        }
        result
    }
}

fn remember(slot: &mut Option<Waker>, cx: &Context<'_>) {
    match slot {
        Some(waker) => waker.clone_from(cx.waker()),
        None => *slot = Some(cx.waker().clone()),
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let mut io = self.0.io.lock();
        if io.receive_buffer.is_held() {
            io.restore_receive_buffer(&self.0.account);
        }
        if io.peeked.is_empty() {
            let read = io.poll_read(cx, buf);
            if read.is_pending() {
                remember(&mut io.wakers[0], cx);
            }
            return read;
        }
        let count = io.peeked.len().min(buf.remaining());
        buf.put_slice(&io.peeked[..count]);
        io.peeked.advance(count);
        if io.peeked.is_empty() {
            io.peeked = Bytes::new();
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.0
            .write(cx, |io, cx| io.poll_write(cx, bufs, &self.0.account))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.write(cx, |io, cx| io.transport.poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.poll_shutdown(cx)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.0.released.store(true, Release);
        // Only a pinned connection can have moved away from the closer's task.
        if self.0.handle.is_pinned() {
            self.0.handle.wake();
        }
    }
}
