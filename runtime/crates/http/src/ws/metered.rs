//! The stream under a WebSocket. It follows the frames that arrive, to know how large a message
//! will be before tungstenite buffers it.

use std::io::{self, Cursor};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bosun_engine::memory::{OutOfMemory, Progress, SMALL_MESSAGE};
use bosun_engine::net::{Connection, Intake};
use bosun_engine::os::clock::Moment;
use bosun_engine::stats::Limit;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::OpCode;

pub(super) struct Metered {
    pub(super) connection: Connection,
    pub(super) intake: Intake,
    frames: FrameScanner,
    max_message_size: usize,
    /// tungstenite has asked for more at the end of a message, so its buffer is empty.
    pub(super) is_drained: bool,
}

impl Metered {
    pub(super) fn new(connection: Connection, max_message_size: usize) -> Self {
        Self {
            connection,
            intake: Intake::default(),
            frames: FrameScanner::default(),
            max_message_size,
            is_drained: true,
        }
    }

    /// The handler has come back to read or to send, so it has dealt with any whole message.
    pub(super) fn settle(&mut self) {
        if std::mem::take(&mut self.frames.has_completed) {
            self.intake.handled(self.intake.held());
        }
    }

    fn poll_admit(
        &mut self,
        cx: &mut Context<'_>,
        frames: &FrameScanner,
    ) -> Poll<Result<(), OutOfMemory>> {
        let state = self.connection.state();
        let length = match frames.announced {
            // tungstenite refuses an oversized message by its header, so nothing is reserved.
            announced if announced > self.max_message_size => 0,
            announced if frames.is_fragmented => {
                Progress::open_ended(announced, state.account.budget().usual_message).length
            }
            announced => announced,
        };
        let message = Progress {
            seen: frames.seen,
            length,
        };
        self.intake.poll_admit(cx, state, message, false, |_| None)
    }

    fn fail(&self, error: io::Error) -> Poll<io::Result<()>> {
        self.connection.state().report(Limit::Memory);
        Poll::Ready(Err(error))
    }
}

impl AsyncRead for Metered {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        this.settle();
        let start = buf.filled().len();
        if Pin::new(&mut this.connection)
            .poll_read(cx, buf)?
            .is_pending()
        {
            this.is_drained = this.frames.is_between_messages();
            if this.is_drained {
                this.intake.excuse_peer();
                return Poll::Pending;
            }
            let state = this.connection.state();
            ready!(this.intake.poll_peer(cx, state, Moment::NEVER, |_| None));
            return this.fail(io::ErrorKind::TimedOut.into());
        }
        this.is_drained = false;
        // tungstenite allocates for a message when it sees the frame's header, so the header is
        // held back until the message has memory.
        let (bytes, mut frames) = (&buf.filled()[start..], this.frames.clone());
        let count = frames.scan(bytes);
        let turn = this.poll_admit(cx, &frames);
        let count = if turn.is_pending() { 0 } else { count };
        if count < bytes.len() {
            this.connection.unread(&bytes[count..]);
            buf.set_filled(start + count);
        }
        if let Err(error) = ready!(turn) {
            buf.set_filled(start);
            return this.fail(io::Error::other(error));
        }
        this.frames = frames;
        this.intake.received(count);
        Poll::Ready(Ok(()))
    }
}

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

/// The position in the stream of frames.
#[derive(Clone, Default)]
struct FrameScanner {
    /// The start of a frame's header.
    header: Vec<u8>,
    /// What is left of the current frame's payload.
    skip: usize,
    /// The current message's bytes so far, and those that its frames have announced.
    seen: usize,
    announced: usize,
    /// More frames of the current message are to come.
    is_fragmented: bool,
    /// A message has ended since this was last cleared.
    has_completed: bool,
}

impl FrameScanner {
    /// The longest header: two bytes, a 64-bit length and a mask.
    const MAX_HEADER: usize = 14;

    fn is_between_messages(&self) -> bool {
        self.header.is_empty() && self.skip == 0 && !self.is_fragmented
    }

    /// Takes `bytes` up to the start of a large message that follows another, and says how many.
    fn scan(&mut self, bytes: &[u8]) -> usize {
        let (mut taken, mut boundary) = (0, 0);
        while taken < bytes.len() {
            if self.skip > 0 {
                let count = self.skip.min(bytes.len() - taken);
                self.skip -= count;
                self.seen = self.announced.min(self.seen + count);
                taken += count;
            } else {
                taken += self.scan_header(&bytes[taken..]);
            }
            if self.is_between_messages() {
                (self.seen, self.announced, self.has_completed, boundary) = (0, 0, true, taken);
            } else if boundary > 0 && self.announced > SMALL_MESSAGE {
                *self = Self {
                    has_completed: true,
                    ..Self::default()
                };
                return boundary;
            }
        }
        taken
    }

    /// Returns how many of `bytes` were consumed.
    fn scan_header(&mut self, bytes: &[u8]) -> usize {
        let (known, count) = (self.header.len(), bytes.len().min(Self::MAX_HEADER));
        self.header.extend_from_slice(&bytes[..count]);
        let mut cursor = Cursor::new(&self.header);
        let (header, length) = match FrameHeader::parse(&mut cursor) {
            Ok(Some(parsed)) => parsed,
            Ok(None) => return count,
            // tungstenite fails the socket when it comes to this header.
            Err(_) => (FrameHeader::default(), u64::MAX),
        };
        let taken = (cursor.position() as usize).saturating_sub(known);
        self.header.clear();
        self.skip = length.try_into().unwrap_or(usize::MAX);
        if let OpCode::Data(_) = header.opcode {
            self.announced = self.announced.saturating_add(self.skip);
            self.is_fragmented = !header.is_final;
        }
        taken
    }
}

#[cfg(test)]
mod tests;
