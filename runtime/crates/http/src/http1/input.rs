//! How far the client's side of an HTTP/1 connection has got, as a pure state machine.
//!
//! hyper drops a request when it reads the end of the stream. That is right for a client that has
//! left, and wrong for a client that has only finished sending (a half-close). TCP does not tell
//! the two apart. So the end of the stream is withheld from hyper for as long as the response makes
//! progress.
//!
//! ```text
//!                      end of stream               polled               polled
//!   Open { head_bytes } ------------> Answering ------------> Doubtful --------> Ended
//!      |                                        <------------                      ^
//!      |                                            wrote                          |
//!      +---------------------------------------------------------------------------+
//!                end of stream, with no request or with an abandoned request
//! ```

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bosun_engine::os::socket::TcpStatus;

/// A client that half-closes does so right after its request. One that closes later has given up.
const HALF_CLOSE_GAP: Duration = Duration::from_millis(50);
/// A request is not started if it has been queued for this long and its client has closed.
const STALE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Input {
    /// The client may send more. `head_bytes` have been read of a request's incomplete headers.
    Open { head_bytes: usize },
    /// The client has closed its side, and the response has made progress since hyper was last
    /// polled.
    Answering,
    /// The response made no progress in the last poll. One more such poll means that the handler is
    /// waiting.
    Doubtful,
    /// hyper is given the end of the stream.
    Ended,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Event {
    /// This many bytes were read while no request was in flight.
    ReadHead(usize),
    /// hyper has parsed a request's headers.
    ParsedHead,
    /// A read found the end of the stream. `has_left` is the verdict of [`has_left`].
    EndOfStream { exchange: Exchange, has_left: bool },
    /// hyper wrote part of a response.
    Wrote,
    /// hyper has nothing more to do for now. If the state changes, hyper must be polled again.
    Polled(Exchange),
}

/// What the connection is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Exchange {
    /// No request is in flight, and the socket has taken all that was written.
    Idle,
    /// A request waits for its turn on the reactor.
    Queued,
    Handling,
    /// The socket takes no more of the response for now.
    Blocked,
}

impl Input {
    pub(super) fn step(self, event: Event) -> Self {
        use Exchange::{Handling, Idle, Queued};

        match (self, event) {
            (Self::Open { head_bytes }, Event::ReadHead(count)) => Self::Open {
                head_bytes: head_bytes + count,
            },
            (Self::Open { .. }, Event::ParsedHead) => Self::Open { head_bytes: 0 },
            (_, Event::EndOfStream { exchange: Idle, .. }) => Self::Ended,
            (Self::Open { .. }, Event::EndOfStream { exchange, has_left }) => match exchange {
                Queued if has_left => Self::Ended,
                _ => Self::Answering,
            },
            (Self::Doubtful, Event::Wrote) => Self::Answering,
            (Self::Answering, Event::Polled(Idle | Handling)) => Self::Doubtful,
            (Self::Doubtful, Event::Polled(Idle | Handling)) => Self::Ended,
            _ => self,
        }
    }

    pub(super) fn head_bytes(self) -> usize {
        match self {
            Self::Open { head_bytes } => head_bytes,
            Self::Answering | Self::Doubtful | Self::Ended => 0,
        }
    }
}

/// Whether a client that has closed its side has given up. The last data was its request, and the
/// last segment was its FIN.
pub(super) fn has_left(status: &TcpStatus) -> bool {
    status.since_data_received >= STALE.min(status.since_segment_received + HALF_CLOSE_GAP)
}

/// An [`Input`] that the parts of one task share. It is an atomic only because the task is `Send`,
/// so no two accesses race. A lock would cost each request several locked instructions.
#[derive(Default)]
pub(super) struct InputCell(AtomicUsize);

impl InputCell {
    // `BOSUN_MAX_HEADERS` keeps `head_bytes` far below these.
    const ANSWERING: usize = usize::MAX - 2;
    const DOUBTFUL: usize = usize::MAX - 1;
    const ENDED: usize = usize::MAX;

    pub(super) fn get(&self) -> Input {
        match self.0.load(Relaxed) {
            Self::ANSWERING => Input::Answering,
            Self::DOUBTFUL => Input::Doubtful,
            Self::ENDED => Input::Ended,
            head_bytes => Input::Open { head_bytes },
        }
    }

    /// Returns the new state.
    pub(super) fn step(&self, event: Event) -> Input {
        let next = self.get().step(event);
        let stored = match next {
            Input::Open { head_bytes } => head_bytes,
            Input::Answering => Self::ANSWERING,
            Input::Doubtful => Self::DOUBTFUL,
            Input::Ended => Self::ENDED,
        };
        self.0.store(stored, Relaxed);
        next
    }
}

#[cfg(test)]
mod tests;
