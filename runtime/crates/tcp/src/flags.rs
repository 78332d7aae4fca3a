//! What a [`Connection`](super::Connection) and the task that watches it tell each other. The
//! handler may have moved the connection to another task.

use std::io::ErrorKind;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

#[derive(Default)]
pub(super) struct WatchFlags {
    /// Set at the idle timeout, and for an idle connection at the cap or in the drain. Reads fail
    /// with it from then on, and the handler can still write.
    pub(super) read_error: OnceLock<ErrorKind>,
    /// The connection has failed, so an error from the handler is no news.
    pub(super) has_failed: AtomicBool,
    /// The watching task is polling the handler, and will look at the connection afterwards.
    pub(super) is_watched: AtomicBool,
}
