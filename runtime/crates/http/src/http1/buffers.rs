//! An estimate of the size of hyper's buffers, which hyper does not report. The buffers grow with
//! use and never shrink.

/// What hyper's state and the used part of its first buffers take.
const FIRST: usize = 12 * 1024;
/// The size after an upgrade, which includes the buffers of axum's own WebSocket extractor.
pub(super) const UPGRADED: usize = 136 * 1024;
/// hyper's read buffer grows only when a read fills it, which a read of this size never does.
pub(super) const MODEST_READ: usize = 5 * 1024;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Buffers {
    largest_read: usize,
    largest_write: usize,
}

impl Buffers {
    /// The read buffer has held `bytes`.
    pub(super) fn read(&mut self, bytes: usize) {
        self.largest_read = self.largest_read.max(bytes);
    }

    pub(super) fn wrote(&mut self, bytes: usize) {
        self.largest_write = self.largest_write.max(bytes);
    }

    /// The estimate in bytes. hyper's read buffer is twice the size of the largest read.
    pub(super) fn size(&self) -> usize {
        FIRST.max(2 * self.largest_read + self.largest_write)
    }

    pub(super) fn have_grown(&self) -> bool {
        self.size() > FIRST
    }
}
