//! tokio-util's `Framed`, with its buffers charged to the memory budget.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::{fmt, mem};

use bytes::BytesMut;
use futures_util::{Sink, Stream};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_util::codec::{self, Decoder, Encoder};

use super::Connection;
use crate::memory::{Charge, Kind, SMALL_MESSAGE};
use crate::net::MessageReceiver;
use crate::os::clock::Moment;
use crate::stats::Limit;

/// What each buffer starts with.
const BUFFER: usize = 4 * 1024;
/// A buffer that has held more is freed once it is empty.
const KEPT: usize = 2 * BUFFER;
/// The buffer, and what the decoder makes of it.
const COPIES: usize = 2;

impl Connection {
    /// Turns the connection into a `Stream` and a `Sink` of frames.
    ///
    /// Prefer it to tokio-util's own `Framed`, whose buffers Bosun cannot see.
    pub fn framed<C>(self, codec: C) -> Framed<C> {
        let account = &self.state().account;
        let io = Metered {
            _buffers: account.charge(Kind::Overhead, 2 * BUFFER),
            unsent: account.charge(Kind::Payload, 0),
            receiver: MessageReceiver::new(),
            buffered: 0,
            most_buffered: 0,
            waiting_since: Moment::NEVER,
            is_held_back: false,
            sink: None,
            connection: self,
        };
        Framed(codec::Framed::with_capacity(io, codec, BUFFER))
    }
}

/// A [`Connection`] as a `Stream` and a `Sink` of frames, from [`Connection::framed`].
///
/// Its buffers count against the memory budget, and near the budget it stops reading. The stream
/// fails if a frame outgrows `BOSUN_MAX_BODY`, or stops half-way for `BOSUN_IO_TIMEOUT`. That
/// counts the bytes that the decoder has left in the buffer, so leave a frame there until it is
/// whole.
///
/// Frames that were fed to the sink are flushed whenever the stream has to wait. So `feed` answers
/// pipelined requests with one write. Flush before you drop it.
pub struct Framed<C>(codec::Framed<Metered, C>);

impl<C> Framed<C> {
    /// The connection underneath.
    pub fn connection(&self) -> &Connection {
        &self.0.get_ref().connection
    }

    /// The codec, to change its state between frames.
    pub fn codec_mut(&mut self) -> &mut C {
        self.0.codec_mut()
    }

    /// Whether bytes have arrived that are not yet part of a frame that the stream has given.
    pub fn has_input(&self) -> bool {
        !self.0.read_buffer().is_empty()
    }

    /// No frame is whole. Sends what was fed, and fails if the wait breaks a limit.
    #[inline]
    fn poll_wait(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let is_blocked = self.poll_write_buffer(cx)?.is_pending();
        let io = self.0.get_mut();
        // The socket keeps one writer's waker, and the sink may be on another task.
        if let Some(sink) = io.sink.take().filter(|sink| !sink.will_wake(cx.waker())) {
            sink.wake();
        }
        if io.buffered > io.connection.state().account.budget().usual_message {
            let error = io::Error::new(ErrorKind::InvalidData, "a frame exceeds BOSUN_MAX_BODY");
            return Poll::Ready(Err(io.fail(Limit::MaxBody, error)));
        }
        if is_blocked {
            // A peer may stop sending while it has something to read.
            io.waiting_since = Moment::NEVER;
            io.receiver.restart();
        }
        match (io.is_held_back, io.buffered) {
            (true, _) => {}
            (false, 0) => io.connection.set_idle(true),
            (false, _) => return io.poll_stalled(cx),
        }
        Poll::Pending
    }

    /// Writes the buffer, which `codec::Framed` does only for a known type of frame.
    fn poll_write_buffer(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut buffer = mem::take(self.0.write_buffer_mut());
        let Metered {
            connection,
            unsent,
            receiver,
            buffered,
            ..
        } = self.0.get_mut();
        let mut write = || {
            while !buffer.is_empty() {
                let io = Pin::new(&mut *connection);
                if ready!(tokio_util::io::poll_write_buf(io, cx, &mut buffer))? == 0 {
                    return Poll::Ready(Err(ErrorKind::WriteZero.into()));
                }
            }
            Pin::new(&mut *connection).poll_flush(cx)
        };
        let result = write();
        if buffer.is_empty() && unsent.bytes() > 0 {
            unsent.set(0);
            receiver.reservation.take_if(|_| *buffered <= BUFFER);
            buffer = BytesMut::new();
        }
        *self.0.write_buffer_mut() = buffer;
        result
    }
}

impl<C: Decoder + Unpin> Stream for Framed<C> {
    type Item = Result<C::Item, C::Error>;

    #[inline]
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let framed = &mut self.0;
        let next = Pin::new(&mut *framed).poll_next(cx);
        let buffered = framed.read_buffer().len();
        let io = framed.get_mut();
        io.buffered = buffered;
        if buffered <= BUFFER && io.most_buffered > KEPT {
            io.most_buffered = 0;
            *framed.read_buffer_mut() = framed.read_buffer()[..].into();
        }
        if buffered <= BUFFER / 2 {
            // tokio-util reserves one byte, which would make a short read at the buffer's end.
            framed.read_buffer_mut().reserve(BUFFER / 2);
        }
        if next.is_ready() {
            framed.get_mut().receiver.restart();
            return next;
        }
        match self.poll_wait(cx) {
            Poll::Ready(Err(error)) => Poll::Ready(Some(Err(error.into()))),
            _ => Poll::Pending,
        }
    }
}

impl<I, C: Encoder<I> + Unpin> Sink<I> for Framed<C> {
    type Error = C::Error;

    #[inline]
    fn poll_ready(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), C::Error>> {
        match self.0.write_buffer().len() < KEPT {
            true => Poll::Ready(Ok(())),
            false => self.poll_flush(cx),
        }
    }

    #[inline]
    fn start_send(mut self: Pin<&mut Self>, frame: I) -> Result<(), C::Error> {
        Pin::new(&mut self.0).start_send(frame)?;
        let unsent = self.0.write_buffer().len();
        if unsent > KEPT {
            self.0.get_mut().unsent.grow_to(unsent);
        }
        Ok(())
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), C::Error>> {
        let flushed = self.poll_write_buffer(cx);
        self.0.get_mut().sink = flushed.is_pending().then(|| cx.waker().clone());
        flushed.map_err(Into::into)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), C::Error>> {
        ready!(Sink::<I>::poll_flush(self.as_mut(), cx))?;
        let connection = Pin::new(&mut self.0.get_mut().connection);
        connection.poll_shutdown(cx).map_err(Into::into)
    }
}

impl<C> fmt::Debug for Framed<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Framed").field(self.connection()).finish()
    }
}

/// Reads only what the budget has room for.
struct Metered {
    connection: Connection,
    receiver: MessageReceiver,
    /// The read buffer's length: exact between polls of the stream, and an upper bound during one.
    buffered: usize,
    most_buffered: usize,
    /// Since when the rest of a frame has been waited for.
    waiting_since: Moment,
    /// The last read waited for the budget, and not for the peer.
    is_held_back: bool,
    /// A task that waits for the sink to be flushed.
    sink: Option<Waker>,
    unsent: Charge,
    _buffers: Charge,
}

impl Metered {
    fn fail(&self, limit: Limit, error: io::Error) -> io::Error {
        self.connection.state().report(limit);
        self.connection.fail(error)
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
                if account.admits_request(false) {
                    return Poll::Ready(Ok(KEPT));
                }
                // A small request may have a large answer, so it waits too, once there is one.
                self.connection.check_readable()?;
                if self.buffered == 0 && self.connection.inner.poll_readable(cx).is_pending() {
                    return Poll::Pending;
                }
                (self.buffered + KEPT, self.buffered + KEPT)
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
    fn poll_stalled(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let state = self.connection.state();
        self.waiting_since = self.waiting_since.min(Moment::now());
        let due = self.waiting_since + state.service.timeouts.io;
        ready!(self.receiver.poll_stalled(cx, state, due));
        Poll::Ready(Err(self.fail(Limit::IoTimeout, ErrorKind::TimedOut.into())))
    }
}

impl AsyncRead for Metered {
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

/// `codec::Framed` encodes only for a writer. [`Framed`] does the writing itself.
impl AsyncWrite for Metered {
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
