//! What Bosun needs of a broker's message.

use bosun_context::error::{Error, Result};

/// One delivery from a broker. Once its handler has ended, exactly one of [`ack`](Self::ack) and
/// [`nack`](Self::nack) is called.
///
/// If the process dies or the drain runs out of time, neither is, and the broker must deliver the
/// message again. Both may be called after the stream that gave the message has been dropped.
///
/// If either fails, the consumer takes no further message from that stream. It subscribes again
/// once the other messages in hand are settled.
pub trait Message: Send + Sync + 'static {
    /// The value of a header that the producer set. `name` is in lower case.
    fn header(&self, name: &str) -> Option<&[u8]>;

    /// The broker's id for it, for its span and for the log.
    fn id(&self) -> Option<String> {
        None
    }

    /// Tells the broker that the handler succeeded.
    fn ack(&self) -> impl Future<Output = Result<()>> + Send;

    /// The handler failed, panicked or ran out of time. Ask for the message again after a delay,
    /// or move it to a dead-letter queue if it has had its attempts.
    fn nack(&self, error: &Error) -> impl Future<Output = Result<()>> + Send;
}
