//! One socket's state: what has arrived, what waits to be sent, and which operations are in flight.
//!
//! Small messages are copied, which lets many sockets share one system call. Bulk data goes
//! straight between the kernel and the caller's memory. Either way a connection holds little: past
//! [`LIMIT`] it stops receiving or refuses writes, and TCP's flow control slows the other end.
//!
//! Invariant: only `start_operations`, `complete` and `abort` start or cancel an operation. The
//! other methods may be called on any thread.

use std::io::{self, IoSlice};
use std::mem;
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use socket2::SockRef;
use tokio::io::ReadBuf;
use tokio::task::coop;

use super::kernel::{Completion, Kernel, OperationId};
use super::{buffers, direct};

/// The most bytes that wait to be sent, and the number of unread bytes at which receiving stops.
/// Bytes that the kernel puts in the shared buffers before the cancellation reaches it come on top.
pub(super) const LIMIT: usize = 16 * 1024;

/// What a ring's connections share.
pub(super) struct RingContext {
    pub(super) kernel: Kernel,
    pub(super) spares: Spares,
    /// Tasks to wake once the ring's lock is released.
    pub(super) woken: Vec<Waker>,
}

/// Spare empty vectors, so that a busy connection allocates no buffer and an idle connection holds
/// none.
#[derive(Default)]
pub(super) struct Spares(Vec<Vec<u8>>);

impl Spares {
    const MOST: usize = 128;

    fn lend(&mut self, bytes: &mut Vec<u8>) {
        if bytes.capacity() == 0 {
            *bytes = self.0.pop().unwrap_or_default();
        }
    }

    fn reclaim(&mut self, bytes: &mut Vec<u8>) {
        let mut bytes = mem::take(bytes);
        if self.0.len() < Self::MOST && (1..=2 * LIMIT).contains(&bytes.capacity()) {
            bytes.clear();
            self.0.push(bytes);
        }
    }
}

pub(super) struct SocketState {
    socket: Arc<TcpStream>,
    /// Whether the proactor has this connection in its queue for the next turn.
    pub(super) queued: bool,
    closed: bool,

    inbox: Vec<u8>,
    /// How much of the inbox has been read.
    consumed: usize,
    input: Received,
    /// The peer is sending more than the shared buffers are meant for.
    bulk: bool,
    reader: Option<Waker>,

    outbox: Vec<u8>,
    /// A send outlives the turn that started it only when the socket is full, or the kernel busy.
    sending: Option<OperationId>,
    /// The `errno` of a failed send, which every later write reports.
    send_error: Option<i32>,
    writer: Option<Waker>,

    /// The last field, so that the guard is dropped after the socket.
    pub(super) guard: Option<Arc<dyn Send + Sync>>,
}

/// Where the bytes after those in the inbox will come from.
#[derive(Clone, Copy)]
enum Received {
    /// The socket is thought to be empty, and no operation is watching it.
    Idle,
    /// A multishot receive is in flight or, for bulk data, a poll.
    Armed(OperationId),
    /// That operation has been cancelled, and has not completed yet.
    Stopping,
    /// The socket is thought to hold bytes, which the next read takes directly.
    Readable,
    Ended,
    Failed(i32),
}

impl SocketState {
    pub(super) fn new(socket: Arc<TcpStream>) -> Self {
        Self {
            socket,
            queued: false,
            closed: false,
            inbox: Vec::new(),
            consumed: 0,
            // A request has usually arrived already. If no other follows, no receive is ever armed.
            input: Received::Readable,
            bulk: false,
            reader: None,
            outbox: Vec::new(),
            sending: None,
            send_error: None,
            writer: None,
            guard: None,
        }
    }

    pub(super) fn poll_read(
        &mut self,
        shared: &mut RingContext,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.inbox.is_empty() || buf.remaining() == 0 {
            let unread = &self.inbox[self.consumed..];
            let count = unread.len().min(buf.remaining());
            buf.put_slice(&unread[..count]);
            self.consumed += count;
            if self.consumed == self.inbox.len() {
                self.consumed = 0;
                shared.spares.reclaim(&mut self.inbox);
            }
            return Poll::Ready(Ok(()));
        }
        if let Received::Readable = self.input {
            // A fast peer could keep this path ready for ever.
            ready!(coop::poll_proceed(cx)).made_progress();
            let room = buf.remaining();
            self.input = match direct::receive(&self.socket, buf) {
                Ok(0) => Received::Ended,
                Ok(count) => {
                    self.bulk = count >= room.min(buffers::SIZE);
                    if count < room {
                        self.input = Received::Idle;
                    }
                    return Poll::Ready(Ok(()));
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => Received::Idle,
                Err(error) => Received::Failed(errno(&error)),
            };
        }
        match self.input {
            // The kernel reports a reset only once. If a send got the error, this is no clean end
            // of stream.
            Received::Ended => Poll::Ready(self.check_sends()),
            Received::Failed(errno) => Poll::Ready(Err(io::Error::from_raw_os_error(errno))),
            _ => wait(&mut self.reader, cx),
        }
    }

    pub(super) fn poll_write(
        &mut self,
        shared: &mut RingContext,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_flush(cx))?;
        let total = slices.iter().map(|slice| slice.len()).sum::<usize>();
        if self.outbox.len() + total > LIMIT {
            if !self.outbox.is_empty() {
                return wait(&mut self.writer, cx);
            }
            ready!(coop::poll_proceed(cx)).made_progress();
            match direct::send(&self.socket, slices) {
                // The socket is full. The part that is copied below waits for room in a ring
                // operation.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                sent => {
                    return Poll::Ready(sent.inspect_err(|e| self.send_error = Some(errno(e))));
                }
            }
        }
        if total > 0 {
            shared.spares.lend(&mut self.outbox);
            for slice in slices {
                let count = slice.len().min(LIMIT - self.outbox.len());
                self.outbox.extend_from_slice(&slice[..count]);
            }
        }
        Poll::Ready(Ok(total.min(LIMIT)))
    }

    /// Waits only when the socket is full. Bytes in the outbox are sent in this turn with no more
    /// help from the caller, and waiting for that send would cost each response a second poll.
    pub(super) fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self.sending {
            Some(_) => wait(&mut self.writer, cx),
            None => Poll::Ready(self.check_sends()),
        }
    }

    /// Waits until the kernel has every byte. From then on the bytes are delivered even if the
    /// process exits.
    pub(super) fn poll_shutdown(
        &mut self,
        shared: &mut RingContext,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        self.send_outbox_now(shared);
        if self.has_unsent() {
            return wait(&mut self.writer, cx);
        }
        self.check_sends()?;
        Poll::Ready(match self.socket.shutdown(Shutdown::Write) {
            Err(error) if error.kind() == io::ErrorKind::NotConnected => Ok(()),
            result => result,
        })
    }

    /// Called when the stream is dropped. The runtime may stop before another turn, so the last
    /// bytes are sent now.
    pub(super) fn close(&mut self, shared: &mut RingContext) {
        self.send_outbox_now(shared);
        self.closed = true;
        self.reader = None;
        self.writer = None;
    }

    /// Gives up on unsent bytes. The peer sees a reset, so it cannot mistake a partial response for
    /// a whole one.
    pub(super) fn abort(&mut self, shared: &mut RingContext) {
        // If this fails, the connection is already broken.
        let _ = SockRef::from(&*self.socket).set_linger(Some(Duration::ZERO));
        self.send_error = Some(libc::ETIMEDOUT);
        shared.spares.reclaim(&mut self.outbox);
        if let Some(send) = self.sending {
            shared.kernel.cancel(send);
        }
    }

    pub(super) fn read_ahead(&self) -> usize {
        self.inbox.capacity()
    }

    pub(super) fn has_unsent(&self) -> bool {
        self.sending.is_some() || !self.outbox.is_empty()
    }

    /// Whether the stream has been dropped and the kernel has finished with the socket.
    pub(super) fn is_finished(&self) -> bool {
        let receiving = matches!(self.input, Received::Armed(_) | Received::Stopping);
        self.closed && !receiving && !self.has_unsent()
    }

    /// Whether the next turn has anything to do for this socket.
    pub(super) fn needs_turn(&self) -> bool {
        let input = match self.input {
            Received::Idle => self.reader.is_some(),
            Received::Armed(_) => self.closed,
            _ => false,
        };
        input || !self.outbox.is_empty() || self.is_finished()
    }

    pub(super) fn start_operations(&mut self, shared: &mut RingContext, key: usize) {
        let kernel = &mut shared.kernel;
        if !self.outbox.is_empty() {
            self.sending = Some(kernel.send(key, &self.socket, mem::take(&mut self.outbox)));
        }
        if self.closed {
            self.stop_receiving(kernel);
        } else if matches!(self.input, Received::Idle) && self.reader.is_some() {
            self.input = Received::Armed(if self.bulk {
                kernel.await_readable(key, &self.socket)
            } else {
                kernel.receive(key, &self.socket)
            });
        }
    }

    pub(super) fn complete(&mut self, shared: &mut RingContext, completion: Completion) {
        match completion {
            Completion::Received { bytes, ended } => {
                if let Some(bytes) = bytes {
                    self.inbox.drain(..mem::take(&mut self.consumed));
                    shared.spares.lend(&mut self.inbox);
                    shared.kernel.empty_into(bytes, &mut self.inbox);
                }
                match ended.map(|result| result.map_err(|error| errno(&error))) {
                    None if self.inbox.len() < LIMIT => {}
                    None => {
                        self.bulk = true;
                        self.stop_receiving(&mut shared.kernel);
                    }
                    Some(Ok(0)) => self.input = Received::Ended,
                    // A direct read needs no shared buffer, so running out of buffers starves no
                    // socket.
                    Some(Ok(_) | Err(libc::ENOBUFS | libc::ECANCELED)) => {
                        self.input = Received::Readable;
                    }
                    Some(Err(errno)) => self.input = Received::Failed(errno),
                }
                shared.woken.extend(self.reader.take());
            }
            Completion::Readable => {
                self.input = Received::Readable;
                shared.woken.extend(self.reader.take());
            }
            Completion::Sent { bytes, count } => {
                self.sending = None;
                self.outbox = bytes;
                self.record_sent(shared, count);
                if self.send_error.is_some() {
                    // An armed receive can miss a reset that came right behind data.
                    self.stop_receiving(&mut shared.kernel);
                }
            }
        }
    }

    fn stop_receiving(&mut self, kernel: &mut Kernel) {
        if let Received::Armed(operation) = self.input {
            kernel.cancel(operation);
            self.input = Received::Stopping;
        }
    }

    fn send_outbox_now(&mut self, shared: &mut RingContext) {
        if !self.outbox.is_empty() {
            let slices = [IoSlice::new(&self.outbox)];
            let count = direct::send(&self.socket, &slices);
            self.record_sent(shared, count);
        }
    }

    fn record_sent(&mut self, shared: &mut RingContext, count: io::Result<usize>) {
        match count {
            Ok(count) => drop(self.outbox.drain(..count)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => self.send_error = self.send_error.or(Some(errno(&error))),
        }
        if self.outbox.is_empty() || self.send_error.is_some() {
            shared.spares.reclaim(&mut self.outbox);
            shared.woken.extend(self.writer.take());
        }
    }

    fn check_sends(&self) -> io::Result<()> {
        self.send_error
            .map_or(Ok(()), |errno| Err(io::Error::from_raw_os_error(errno)))
    }

    #[cfg(test)]
    pub(super) fn bytes_held(&self) -> usize {
        self.inbox.capacity() + self.outbox.capacity()
    }
}

fn wait<T>(slot: &mut Option<Waker>, cx: &Context<'_>) -> Poll<T> {
    match slot {
        Some(waker) => waker.clone_from(cx.waker()),
        None => *slot = Some(cx.waker().clone()),
    }
    Poll::Pending
}

fn errno(error: &io::Error) -> i32 {
    error.raw_os_error().unwrap_or(libc::EIO)
}
