//! What both clients allow a connection.

use std::time::Duration;

/// How long opening a connection may take, with its TLS handshake.
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// What an upstream may send ahead of one HTTP/2 response's reader.
pub(super) const STREAM_WINDOW: u32 = 512 * 1024;
/// The largest there is, so that paused readers never starve the others. The h2 crate also closes a
/// connection whose small unread frames come to half of it, at 256 bytes each.
pub(super) const CONNECTION_WINDOW: u32 = i32::MAX as u32;

/// The addresses that all of a client's reactors connect to, counted once for each reactor.
pub(super) const MAX_CONNECTIONS: usize = 256;
/// However many reactors there are, each has this many addresses to choose among.
pub(super) const MIN_SUBSET: usize = 3;
