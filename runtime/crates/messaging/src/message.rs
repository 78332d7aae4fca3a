//! What Bosun needs of a broker's message.

use bosun_context::error::{Error, Result};

/// One delivery from a broker. Once its handler has ended, exactly one of [`ack`](Self::ack) and
/// [`nack`](Self::nack) is called.
///
/// If the process dies or the drain runs out of time, neither method is called, and the broker must
/// deliver the message again. Either method may be called after the stream that gave the message
/// has been dropped.
///
/// If either method fails, the consumer takes no further message from that stream. The consumer
/// subscribes again once its other messages are acknowledged or rejected.
pub trait Message: Send + Sync + 'static {
    /// The value of a header that the producer set. `name` is in lower case.
    fn header(&self, name: &str) -> Option<&[u8]>;

    /// The broker's id for the message, which appears in the message's span and in the log.
    fn id(&self) -> Option<String> {
        None
    }

    /// Tells the broker that the handler succeeded.
    fn ack(&self) -> impl Future<Output = Result<()>> + Send;

    /// Called when the handler failed, panicked or ran out of time. Ask the broker for the message
    /// again after a delay, or move the message to a dead-letter queue if it has used up its
    /// attempts.
    fn nack(&self, error: &Error) -> impl Future<Output = Result<()>> + Send;
}
