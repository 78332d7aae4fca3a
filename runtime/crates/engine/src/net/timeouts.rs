//! How long a peer is waited for.

use std::time::Duration;

/// A client that has been silent this long has no request on its way.
pub const QUIET: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    pub(crate) header: Duration,
    pub io: Duration,
    pub(crate) idle: Duration,
}
