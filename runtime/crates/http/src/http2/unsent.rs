//! Tells a stream how much of its response the h2 crate has yet to write.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::Waker;

use bosun_engine::os::clock::{AtomicMoment, Moment};
use bytes::{Buf, Bytes};
use futures_util::task::AtomicWaker;

/// A stream asks its body for more once no more than this is unsent.
pub(super) const LOW_WATER: usize = 32 * 1024;
/// What a queued frame takes beyond its bytes.
pub(super) const FRAME_OVERHEAD: usize = 512;

pub(super) struct Unsent {
    bytes: AtomicUsize,
    /// The bytes written since the stream last asked.
    written: AtomicUsize,
    /// When bytes were last written.
    pub(super) progress: AtomicMoment,
    /// Bytes were dropped unwritten, because the stream or the connection ended.
    is_cut: AtomicBool,
    waker: AtomicWaker,
    /// The whole connection's last progress, which shows its other streams that they have not
    /// stalled.
    download_progress: Arc<AtomicMoment>,
}

impl Unsent {
    pub(super) fn new(download_progress: &Arc<AtomicMoment>) -> Arc<Self> {
        Arc::new(Self {
            bytes: 0.into(),
            written: 0.into(),
            progress: AtomicMoment::new(Moment::ZERO),
            is_cut: false.into(),
            waker: AtomicWaker::new(),
            download_progress: Arc::clone(download_progress),
        })
    }

    /// Whether more than `limit` is unsent. If so, `waker` is woken when that may have changed.
    pub(super) fn exceeds(&self, limit: usize, waker: &Waker) -> bool {
        self.bytes() > limit && {
            self.waker.register(waker);
            self.bytes() > limit
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes.load(Acquire)
    }

    pub(super) fn take_written(&self) -> usize {
        self.written.swap(0, Relaxed)
    }

    pub(super) fn is_cut(&self) -> bool {
        self.is_cut.load(Relaxed)
    }

    fn remove(&self, bytes: usize) {
        if self.bytes.fetch_sub(bytes, AcqRel) - bytes <= LOW_WATER {
            self.waker.wake();
        }
    }
}

/// A frame's data, while the h2 crate holds it.
pub(super) struct Chunk {
    bytes: Bytes,
    /// `None` once the chunk is written, or if it will be written at once.
    unsent: Option<Arc<Unsent>>,
}

impl Chunk {
    pub(super) fn untracked(bytes: Bytes) -> Self {
        Self {
            bytes,
            unsent: None,
        }
    }

    /// `bytes` must not be empty.
    pub(super) fn tracked(bytes: Bytes, unsent: &Arc<Unsent>) -> Self {
        unsent.bytes.fetch_add(bytes.len() + FRAME_OVERHEAD, AcqRel);
        Self {
            bytes,
            unsent: Some(Arc::clone(unsent)),
        }
    }
}

impl Buf for Chunk {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
        let Some(unsent) = self.unsent.as_ref().filter(|_| count > 0) else {
            return;
        };
        let now = Moment::now();
        unsent.progress.set(now);
        unsent.written.fetch_add(count, Relaxed);
        // Only a large write counts as the connection's progress. A stream of small messages does
        // not hold up the other streams.
        if !self.bytes.is_empty() || count >= LOW_WATER / 8 {
            unsent.download_progress.set(now);
        }
        if self.bytes.is_empty() {
            unsent.remove(count + FRAME_OVERHEAD);
            self.unsent = None;
        } else {
            unsent.remove(count);
        }
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        if let Some(unsent) = &self.unsent {
            unsent.is_cut.store(true, Relaxed);
            unsent.remove(self.bytes.len() + FRAME_OVERHEAD);
        }
    }
}
