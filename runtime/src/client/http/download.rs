//! Charges each chunk of a large response for as long as its reader keeps it.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use axum::BoxError;
use bytes::Bytes;
use http_body::{Frame, SizeHint};
use reqwest::{Body, Response, ResponseBuilderExt};

use crate::client::held;
use crate::memory::{Account, Charge, Kind, SMALL_MESSAGE, Shortage};

struct Charged {
    bytes: Bytes,
    _charge: Charge,
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

pub(super) fn metered(response: Response) -> Response {
    let length = response.content_length();
    let is_small = length.is_some_and(|length| length <= SMALL_MESSAGE as u64);
    let Some(account) = (!is_small).then(held::account).flatten() else {
        return response;
    };
    // The conversions keep a URL only as this extension.
    let url = http::Response::builder().url(response.url().clone());
    let (mut head, body) = http::Response::<Body>::from(response).into_parts();
    head.extensions
        .extend(url.extensions_ref().cloned().unwrap_or_default());
    Response::from(http::Response::from_parts(
        head,
        Body::wrap(Download {
            body,
            account,
            seen: 0,
        }),
    ))
}

struct Download {
    body: Body,
    account: Arc<Account>,
    seen: usize,
}

impl http_body::Body for Download {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        Poll::Ready(frame.map(|frame| match frame?.into_data() {
            Ok(bytes) => {
                // Its socket and its reader's copy take more again, so it stops short of the ceiling.
                self.seen = self.seen.saturating_add(bytes.len());
                if self.seen > SMALL_MESSAGE && !self.account.admits_request(false) {
                    self.account.budget().note(Shortage::Cancelled);
                    return Err(held::out_of_memory().into());
                }
                let _charge = self.account.charge(Kind::Payload, bytes.len());
                Ok(Frame::data(Bytes::from_owner(Charged { bytes, _charge })))
            }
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
