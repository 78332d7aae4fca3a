//! tokio-util's `Framed`, with its buffers charged to the memory budget.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use bosun_engine::memory::SMALL_MESSAGE;
use bosun_engine::os::clock::Moment;
use bosun_engine::stats::Limit;
use bytes::BytesMut;
use futures_util::{Sink, Stream};
use tokio::io::AsyncWrite;
use tokio_util::codec::{self, Decoder, Encoder};

use super::Connection;
use super::metered::{BUFFER, KEPT, MeteredRead};

impl Connection {
    /// Turns the connection into a `Stream` and a `Sink` of frames.
    ///
    /// Prefer it to tokio-util's own `Framed`, whose buffers Bosun cannot see.
    pub fn framed<C>(self, codec: C) -> Framed<C> {
        let io = MeteredRead::new(self);
        Framed(codec::Framed::with_capacity(io, codec, BUFFER))
    }
}

/// A [`Connection`] as a `Stream` and a `Sink` of frames, from [`Connection::framed`].
///
/// The buffers count against the memory budget, and reading pauses when the budget is full. The
/// stream fails if a frame outgrows `BOSUN_MAX_BODY`, or if the peer stops in the middle of a frame
/// for `BOSUN_IO_TIMEOUT`. Both limits look at the bytes that the decoder has left in the buffer,
/// so leave a frame there until the frame is whole.
///
/// Frames that were fed to the sink are flushed whenever the stream has to wait. So `feed` answers
/// pipelined requests with one write. Flush before you drop the `Framed`.
pub struct Framed<C>(codec::Framed<MeteredRead, C>);

impl<C> Framed<C> {
    /// The connection underneath.
    pub fn connection(&self) -> &Connection {
        &self.0.get_ref().connection
    }

    /// The codec, to change its state between frames.
    pub fn codec_mut(&mut self) -> &mut C {
        self.0.codec_mut()
    }

    /// Called when the buffer has no whole frame. Sends the frames that were fed, and fails if the
    /// wait breaks a limit.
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
            io.intake.excuse_peer();
        }
        match (io.is_held_back, io.buffered) {
            (true, _) => {}
            (false, 0) => io.rest(),
            (false, _) => return io.poll_stalled(cx),
        }
        Poll::Pending
    }

    /// Writes the write buffer. `codec::Framed` can do that only for a known type of frame.
    fn poll_write_buffer(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut buffer = mem::take(self.0.write_buffer_mut());
        let MeteredRead {
            connection, unsent, ..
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
            buffer = BytesMut::new();
        }
        *self.0.write_buffer_mut() = buffer;
        result
    }
}

impl<C: Decoder + Unpin> Stream for Framed<C> {
    type Item = Result<C::Item, C::Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let framed = &mut self.0;
        framed.get_mut().settle();
        let next = Pin::new(&mut *framed).poll_next(cx);
        let buffered = framed.read_buffer().len();
        let io = framed.get_mut();
        io.buffered = buffered;
        let has_ended_large = next.is_ready() && io.most_buffered > buffered + SMALL_MESSAGE;
        if has_ended_large || (buffered <= BUFFER && io.most_buffered > KEPT) {
            io.most_buffered = buffered;
            *framed.read_buffer_mut() = framed.read_buffer()[..].into();
        }
        if buffered <= BUFFER / 2 {
            // tokio-util reserves one byte, which would make a short read at the buffer's end.
            framed.read_buffer_mut().reserve(BUFFER / 2);
        }
        if next.is_ready() {
            let io = framed.get_mut();
            io.is_handling = true;
            io.intake.finish();
            io.intake.excuse_peer();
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

    fn poll_ready(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), C::Error>> {
        match self.0.write_buffer().len() < KEPT {
            true => Poll::Ready(Ok(())),
            false => self.poll_flush(cx),
        }
    }

    fn start_send(mut self: Pin<&mut Self>, frame: I) -> Result<(), C::Error> {
        let before = self.0.write_buffer().len();
        Pin::new(&mut self.0).start_send(frame)?;
        let (unsent, io) = (self.0.write_buffer().len(), self.0.get_mut());
        io.is_light = unsent - before <= SMALL_MESSAGE;
        if unsent > KEPT
            && let Err(error) = io.unsent.try_grow_to(unsent)
        {
            let error = io.fail(Limit::Memory, io::Error::other(error));
            *self.0.write_buffer_mut() = self.0.write_buffer()[..before].into();
            return Err(error.into());
        }
        io.settle();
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
