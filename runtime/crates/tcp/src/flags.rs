//! The flags that a [`Connection`](super::Connection) shares with the task that polls its `Closer`.
//! The handler may have moved the connection to another task.

use std::io::ErrorKind;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

#[derive(Default)]
pub(super) struct WatchFlags {
    /// Set at the idle timeout, and for an idle connection at the cap or in the drain. Reads fail
    /// with this error from then on, and the handler can still write.
    pub(super) read_error: OnceLock<ErrorKind>,
    /// The connection has failed, so an error from the handler is not counted or logged as a
    /// warning.
    pub(super) has_failed: AtomicBool,
    /// The `Closer`'s task is polling the handler, and polls the `Closer` next, so it needs no
    /// wake-up.
    pub(super) is_watched: AtomicBool,
}
