//! Answers `Expect: 100-continue` with 413 where the route would buffer more than memory holds.
//!
//! axum does not tell whether a route buffers or streams, and `100 Continue` goes out at the first
//! read. So the reader is first given a frame of empty trailers. `BodyExt::collect`, which is under
//! every buffering extractor, keeps it; a stream of data drops it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use axum::BoxError;
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use http_body::Frame;

use crate::context::{BodyFailure, RequestContext};

/// No route is taken to buffer more than this, however much memory there is.
const MOST_BUFFERED: u64 = 2 << 30;

pub(super) struct ExpectProbe {
    context: Arc<RequestContext>,
    /// Set once the trailers are out, and until the reader has asked for more.
    sent: Option<Weak<()>>,
    is_cancelled: AtomicBool,
}

impl ExpectProbe {
    /// `None` if a route that raises its limit could buffer `announced` bytes.
    pub(super) fn new(
        announced: u64,
        memory_limit: usize,
        context: &Arc<RequestContext>,
    ) -> Option<Self> {
        // Joining the chunks takes as much again.
        (announced > MOST_BUFFERED.min(memory_limit as u64 / 2)).then(|| Self {
            context: Arc::clone(context),
            sent: None,
            is_cancelled: AtomicBool::new(false),
        })
    }

    /// The reader asked about the body's length, as a proxy does and `collect` does not. A proxy
    /// would pass the trailers on.
    pub(super) fn cancel(&self) {
        self.is_cancelled.store(true, Relaxed);
    }

    /// What to give the reader before the real body, if anything.
    pub(super) fn next(&mut self) -> Option<Result<Frame<Bytes>, BoxError>> {
        if let Some(trailers) = self.sent.take() {
            trailers.upgrade()?;
            let _ = self.context.body.failure.set(BodyFailure::TooLarge);
            return Some(Err("the body is too large to buffer".into()));
        }
        if self.is_cancelled.load(Relaxed) {
            return None;
        }
        let (value, is_kept) = watched(Bytes::from_static(b"1"));
        self.sent = Some(is_kept);
        let field = (
            HeaderName::from_static("bosun-probe"),
            HeaderValue::from_maybe_shared(value).ok()?,
        );
        Some(Ok(Frame::trailers(HeaderMap::from_iter([field]))))
    }
}

/// A reader that took the trailers for the body's end must not be believed.
impl Drop for ExpectProbe {
    fn drop(&mut self) {
        if self.sent.is_some() {
            let _ = self.context.body.failure.set(BodyFailure::Misread);
        }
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
