//! How long a peer is waited for.

use std::time::Duration;

/// A client that has been silent this long has no request on its way.
pub(crate) const QUIET: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timeouts {
    pub(crate) header: Duration,
    pub(crate) io: Duration,
    pub(crate) idle: Duration,
}
