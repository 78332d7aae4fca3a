//! The socket calls that the standard library lacks.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::OnceLock;
use std::time::Duration;

use socket2::SockRef;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::clock::Moment;
use super::sys::socket::tcp_status;
pub(crate) use super::sys::socket::{
    accept, expect_bytes, seal, send_queue, start_receiving_small, tune_receive_buffer,
};
pub use super::sys::socket::{limit_unacknowledged, limit_unsent};
pub use super::types::TcpStatus;

/// Lets the current runtime wait until a descriptor is readable. The result owns a duplicate of the
/// descriptor, and so keeps the socket open.
pub(crate) fn readability(socket: BorrowedFd<'_>) -> io::Result<AsyncFd<OwnedFd>> {
    let copy = socket.try_clone_to_owned()?;
    // SAFETY: the `AsyncFd` owns the duplicate, which therefore stays open for as long as the
    // `AsyncFd` lives.
    Ok(unsafe { AsyncFd::register_with_interest(copy, Interest::READABLE) }?)
}

/// Follows one connection's progress.
///
/// Where the kernel gives no figures, as on macOS and under gVisor, the monitor counts reads and
/// writes. Data then counts as received only once it has been read.
pub(crate) struct TcpMonitor(Option<Box<Counted>>);

struct Counted {
    last_received: Moment,
    last_sent: Moment,
    sent: u64,
}

impl TcpMonitor {
    pub(crate) fn new(socket: Option<BorrowedFd<'_>>) -> Self {
        static KERNEL_COUNTS: OnceLock<bool> = OnceLock::new();
        let kernel_counts = KERNEL_COUNTS.get_or_init(|| socket.and_then(tcp_status).is_some());
        Self((!kernel_counts).then(|| {
            Box::new(Counted {
                last_received: Moment::now(),
                last_sent: Moment::now(),
                sent: 0,
            })
        }))
    }

    pub(crate) fn received(&mut self, bytes: usize) {
        if let Some(counted) = self.0.as_mut().filter(|_| bytes > 0) {
            counted.last_received = Moment::now();
        }
    }

    pub(crate) fn sent(&mut self, bytes: usize) {
        if let Some(counted) = &mut self.0 {
            counted.last_sent = Moment::now();
            counted.sent += bytes as u64;
        }
    }

    pub(crate) fn status(&self, socket: BorrowedFd<'_>) -> Option<TcpStatus> {
        let Some(counted) = &self.0 else {
            return tcp_status(socket);
        };
        let is_reset = SockRef::from(&socket).peer_addr().is_err();
        let unacknowledged = send_queue(socket).filter(|_| !is_reset).unwrap_or(0);
        let now = Moment::now();
        Some(TcpStatus {
            unacknowledged,
            acknowledged: counted.sent.saturating_sub(unacknowledged as u64),
            since_data_received: now.since(counted.last_received),
            since_data_sent: now.since(counted.last_sent),
            since_segment_received: Duration::ZERO,
            round_trip: None,
        })
    }
}
