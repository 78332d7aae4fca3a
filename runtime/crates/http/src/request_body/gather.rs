//! Joins the small chunks of a body that its handler keeps.
//!
//! Each chunk that a handler keeps takes a hundred bytes beyond its data, and the client chooses
//! the chunks' lengths. A handler that drops each chunk before it reads the next gets the chunks as
//! they arrive.

use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use bosun_engine::os::clock::Moment;
use bosun_engine::os::timer::Timer;
use bytes::Bytes;
use http_body::Frame;

/// A smaller chunk is copied, since it would keep a whole read buffer alive.
pub(super) const SMALL_CHUNK: usize = 8 * 1024;
/// Bytes are held back for this long for each small chunk that the handler has kept. So however
/// slowly a client sends, the number of chunks grows only with the square root of the time.
const DELAY: Duration = Duration::from_millis(1);

type Next<E> = Option<Result<Frame<Bytes>, E>>;

pub(super) struct Gatherer<E> {
    bytes: Vec<u8>,
    due: Moment,
    timer: Timer,
    /// `last` is alive while the handler keeps the last small chunk. `kept` counts the small chunks
    /// that the handler has kept in a row.
    last: Weak<()>,
    kept: u32,
    /// The trailers, error or end that followed `bytes`.
    end: Option<Next<E>>,
}

impl<E> Gatherer<E> {
    /// `first` is what has been read already.
    pub(super) fn new(first: &[u8]) -> Self {
        Self {
            bytes: first.to_vec(),
            due: Moment::ZERO,
            timer: Timer::default(),
            last: Weak::new(),
            kept: 0,
            end: None,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.bytes.is_empty() && self.end.is_none()
    }

    pub(super) fn len(&self) -> usize {
        self.bytes.len()
    }

    pub(super) fn poll_frame(
        &mut self,
        cx: &mut Context<'_>,
        mut read: impl FnMut(&mut Context<'_>) -> Poll<Next<E>>,
    ) -> Poll<Next<E>> {
        if let Some(end) = self.end.take() {
            return Poll::Ready(end);
        }
        if self.last.strong_count() == 0 {
            self.kept = 0;
        }
        while self.bytes.is_empty() || (self.kept > 0 && self.bytes.len() < SMALL_CHUNK) {
            let is_empty = self.bytes.is_empty();
            match read(cx) {
                Poll::Pending if is_empty => return Poll::Pending,
                Poll::Pending if self.timer.poll(cx, self.due).is_pending() => {
                    return Poll::Pending;
                }
                Poll::Pending => break,
                Poll::Ready(Some(Ok(frame)))
                    if (frame.data_ref())
                        .is_some_and(|data| !is_empty || data.len() < SMALL_CHUNK) =>
                {
                    if is_empty {
                        self.due = Moment::now() + DELAY * self.kept;
                    }
                    self.bytes
                        .extend_from_slice(&frame.into_data().unwrap_or_default());
                }
                other if is_empty => return other,
                Poll::Ready(end) => {
                    self.end = Some(end);
                    break;
                }
            }
        }
        let chunk;
        (chunk, self.last) = watched(Bytes::copy_from_slice(&std::mem::take(&mut self.bytes)));
        self.kept += u32::from(chunk.len() < SMALL_CHUNK);
        Poll::Ready(Some(Ok(Frame::data(chunk))))
    }
}

/// The same bytes, and a reference that is alive for as long as any part of them is.
pub(super) fn watched(bytes: Bytes) -> (Bytes, Weak<()>) {
    struct Watched {
        bytes: Bytes,
        _alive: Arc<()>,
    }

    impl AsRef<[u8]> for Watched {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }

    let _alive = Arc::new(());
    let watcher = Arc::downgrade(&_alive);
    (Bytes::from_owner(Watched { bytes, _alive }), watcher)
}
