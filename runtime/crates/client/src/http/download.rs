//! The memory for a large response.
//!
//! Its size is not known until it is on its way, and it cannot be held back cheaply then. So a call
//! waits before it is sent, for as much room as the upstream's last response took. Each chunk is then
//! charged for as long as its reader keeps it.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use axum::BoxError;
use bosun_engine::memory::{Account, AnswerRoom, Charge, Kind, SMALL_MESSAGE, Shortage};
use bosun_engine::os::clock::Moment;
use bytes::Bytes;
use http_body::{Frame, SizeHint};
use reqwest::{Body, Response, ResponseBuilderExt};

use crate::failure::CallFailure;
use crate::{call, held};

/// One reactor's downloads from an upstream.
pub(super) struct Downloads {
    last_length: Arc<AtomicUsize>,
}

impl Default for Downloads {
    /// An upstream that has yet to answer may fill a new socket's buffer, and hyper's.
    fn default() -> Self {
        let last_length = Arc::new(AtomicUsize::new(4 * SMALL_MESSAGE));
        Self { last_length }
    }
}

impl Downloads {
    /// Waits for room, if the response is likely to be large.
    pub(super) async fn reserve(
        &self,
        deadline: Moment,
    ) -> Result<Option<AnswerRoom>, CallFailure> {
        let length = self.last_length.load(Relaxed);
        let account = (length > SMALL_MESSAGE).then(held::account).flatten();
        // An admitted upload may hold the very room that its call would wait for.
        let Some(account) = account.filter(|account| !account.has_transfer()) else {
            return Ok(None);
        };
        match call::before(deadline, AnswerRoom::reserve(&account, length)).await {
            Some(Ok(room)) => Ok(Some(room)),
            _ => Err(CallFailure::BadRequest(held::out_of_memory())),
        }
    }

    pub(super) fn metered(&self, response: Response, room: Option<AnswerRoom>) -> Response {
        let length = response.content_length().map(|length| length as usize);
        length.inspect(|&length| self.last_length.store(length, Relaxed));
        let is_small = length.is_some_and(|length| length <= SMALL_MESSAGE);
        let Some(account) = (!is_small).then(held::account).flatten() else {
            return response;
        };
        // The conversions keep a URL only as this extension.
        let url = http::Response::builder().url(response.url().clone());
        let (mut head, body) = http::Response::<Body>::from(response).into_parts();
        head.extensions
            .extend(url.extensions_ref().cloned().unwrap_or_default());
        let download = Download {
            body,
            account,
            room,
            seen: 0,
            has_ended: false,
            last_length: Arc::clone(&self.last_length),
        };
        Response::from(http::Response::from_parts(head, Body::wrap(download)))
    }
}

struct Download {
    body: Body,
    account: Arc<Account>,
    room: Option<AnswerRoom>,
    seen: usize,
    has_ended: bool,
    last_length: Arc<AtomicUsize>,
}

impl Download {
    fn charge(&mut self, bytes: Bytes) -> Result<Bytes, BoxError> {
        self.seen = self.seen.saturating_add(bytes.len());
        let is_covered = self
            .room
            .as_ref()
            .is_some_and(|room| room.covers(self.seen));
        // Its socket and its reader's copy take more again, so it stops short of the ceiling.
        if !is_covered && self.seen > SMALL_MESSAGE && !self.account.admits_request(false) {
            self.account.budget().note(Shortage::Cancelled);
            return Err(held::out_of_memory().into());
        }
        let _charge = self.account.charge(Kind::Payload, bytes.len());
        Ok(Bytes::from_owner(Charged { bytes, _charge }))
    }
}

impl http_body::Body for Download {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        self.has_ended = frame.is_none();
        Poll::Ready(frame.map(|frame| match frame?.into_data() {
            Ok(bytes) => self.charge(bytes).map(Frame::data),
            Err(trailers) => Ok(trailers),
        }))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// For a response that announced no length. One that was cut short may have been longer.
impl Drop for Download {
    fn drop(&mut self) {
        match self.has_ended {
            true => self.last_length.store(self.seen, Relaxed),
            false => drop(self.last_length.fetch_max(self.seen, Relaxed)),
        }
    }
}

struct Charged {
    bytes: Bytes,
    _charge: Charge,
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
