//! When hyper learns that the client has closed its side, as a pure state machine.
//!
//! hyper drops a request when it reads the end of the stream, which is right for a client that has
//! left and wrong for one that has only finished sending. TCP does not tell them apart. So the end
//! is withheld for as long as the response makes progress.

use std::time::Duration;

use bosun_engine::os::socket::TcpStatus;

/// A client that half-closes does so right after its request. One that closes later has given up.
const HALF_CLOSE_GAP: Duration = Duration::from_millis(50);
/// A request is not started if it has been queued for this long and its client has closed.
const STALE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum End {
    /// The client may send more.
    #[default]
    Open,
    /// The client has closed its side, and the response has made progress since hyper was last
    /// polled.
    Answering,
    /// The response made no progress in the last poll. One more such poll means that the handler is
    /// waiting.
    Doubtful,
    /// hyper is given the end of the stream.
    Delivered,
}

/// What the connection is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Exchange {
    /// No request is in flight, and all that was written has been taken.
    Idle,
    /// A request waits for its turn on the reactor.
    Queued,
    Handling,
    /// The socket takes no more of the response for now.
    Blocked,
}

impl End {
    /// A read has found the end of the stream. `status` is asked only for a request that is queued.
    pub(super) fn found(self, exchange: Exchange, status: impl FnOnce() -> TcpStatus) -> Self {
        match (self, exchange) {
            (_, Exchange::Idle) => Self::Delivered,
            (Self::Open, Exchange::Queued) if has_left(&status()) => Self::Delivered,
            (Self::Open, _) => Self::Answering,
            (withheld, _) => withheld,
        }
    }

    pub(super) fn written(self) -> Self {
        match self {
            Self::Doubtful => Self::Answering,
            other => other,
        }
    }

    /// hyper has nothing more to do for now. If the state changes, hyper must be polled again.
    pub(super) fn polled(self, exchange: Exchange) -> Self {
        match (self, exchange) {
            (_, Exchange::Queued | Exchange::Blocked) => self,
            (Self::Answering, _) => Self::Doubtful,
            (Self::Doubtful, _) => Self::Delivered,
            (Self::Open | Self::Delivered, _) => self,
        }
    }
}

/// Whether the client has given up. The last data was its request, and the last segment was its
/// FIN.
fn has_left(status: &TcpStatus) -> bool {
    status.since_data_received >= STALE.min(status.since_segment_received + HALF_CLOSE_GAP)
}

#[cfg(test)]
mod tests;
