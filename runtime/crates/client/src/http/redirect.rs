//! Which redirects are followed. Any other is an error, since `error_for_status` lets a 3xx pass.

use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, LOCATION, TRANSFER_ENCODING};
use http::{HeaderMap, Method, StatusCode};
use reqwest::{Body, Request, Response, Url};

pub(super) const MAX_REDIRECTS: usize = 10;

/// Makes `send` return a redirect as it is, neither followed nor an error.
///
/// Give it to a request with `.with_extension(AcceptRedirect)`.
#[derive(Clone, Copy, Debug)]
pub struct AcceptRedirect;

#[derive(Debug, thiserror::Error)]
#[error(
    "{method} {from} got {status} to {to}, which was not followed because {why}; call that \
     address, or add `.with_extension(bosun::client::AcceptRedirect)`"
)]
pub(super) struct NotFollowed {
    method: Method,
    from: String,
    pub(super) status: StatusCode,
    to: String,
    why: &'static str,
}

/// What following a redirect needs of the request that was sent.
pub(super) struct SentRequest {
    method: Method,
    headers: HeaderMap,
    /// An error if it was a stream.
    body: Result<Option<Body>, ()>,
}

impl SentRequest {
    pub(super) fn of(request: &Request) -> Self {
        let body = match request.body() {
            None => Ok(None),
            Some(_) => (request.try_clone().map(|mut copy| copy.body_mut().take())).ok_or(()),
        };
        Self {
            method: request.method().clone(),
            headers: request.headers().clone(),
            body,
        }
    }

    /// The request that `response` asks for, if it is a redirect.
    pub(super) fn follow(
        mut self,
        response: &Response,
        followed: usize,
    ) -> Result<Option<Request>, Box<NotFollowed>> {
        let (status, from) = (response.status(), response.url());
        if !matches!(status.as_u16(), 301..=303 | 307 | 308) {
            return Ok(None);
        }
        let location = response.headers().get(LOCATION);
        let to = location.and_then(|to| from.join(&String::from_utf8_lossy(to.as_bytes())).ok());
        let refuse = |why| {
            Box::new(NotFollowed {
                method: self.method.clone(),
                from: without_secrets(from),
                status,
                to: to.as_ref().map_or("nowhere".into(), without_secrets),
                why,
            })
        };
        let Some(url) = to.clone() else {
            return Err(refuse("it has no valid Location"));
        };
        // Credentials, ids and trace headers are for this upstream alone.
        if url.origin() != from.origin() {
            return Err(refuse("it leaves the upstream"));
        }
        if followed == MAX_REDIRECTS {
            return Err(refuse("there have been too many"));
        }
        let (method, body) = match (status.as_u16(), self.body) {
            (303, _) => {
                for name in [
                    CONTENT_TYPE,
                    CONTENT_LENGTH,
                    CONTENT_ENCODING,
                    TRANSFER_ENCODING,
                ] {
                    self.headers.remove(name);
                }
                let is_head = self.method == Method::HEAD;
                (if is_head { Method::HEAD } else { Method::GET }, None)
            }
            // Browsers go on with a GET, whose success would say nothing of the POST.
            (301 | 302, _) if self.method == Method::POST => {
                return Err(refuse("it would turn the POST into a GET"));
            }
            (_, Err(())) => return Err(refuse("a streamed body cannot be sent twice")),
            (_, Ok(body)) => (self.method, body),
        };
        let mut request = Request::new(method, url);
        (*request.headers_mut(), *request.body_mut()) = (self.headers, body);
        Ok(Some(request))
    }
}

/// URLs end up in logs and spans, and a query may hold a key.
pub(super) fn without_secrets(url: &Url) -> String {
    let mut url = url.clone();
    url.set_query(None);
    url.set_fragment(None);
    let _ = (url.set_username(""), url.set_password(None));
    url.into()
}
