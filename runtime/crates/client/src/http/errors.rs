//! What reqwest's errors say about an upstream, and what of them the log may show.

use std::error::Error as _;
use std::iter;

use bosun_context::error::{Cause, Classifier, Error};

inventory::submit!(Classifier { classify, redact });

/// Only an upstream's outage says something about this service's own request.
fn classify(cause: &Cause) -> Option<Error> {
    let error = as_reqwest(cause)?;
    if error.is_timeout() && !error.is_connect() {
        return Some(Error::timed_out());
    }
    if error.is_connect() || is_lost_connection(error) {
        return Some(Error::upstream_unavailable());
    }
    match error.status()?.as_u16() {
        502 | 503 => Some(Error::upstream_unavailable()),
        504 => Some(Error::timed_out()),
        _ => None,
    }
}

/// reqwest's errors show their URL, whose query may hold a key.
fn redact(cause: &Cause, text: &mut String) {
    if let Some(query) = as_reqwest(cause).and_then(|error| error.url()?.query()) {
        *text = text.replace(&format!("?{query}"), "");
    }
}

/// Whether a request under way failed because of its connection, and not because of its own body.
pub(super) fn is_lost_connection(error: &reqwest::Error) -> bool {
    let causes = iter::successors(error.source(), |&cause| cause.source());
    let mut causes = causes.filter_map(|cause| cause.downcast_ref::<hyper::Error>());
    causes.next().is_some_and(|cause| !cause.is_user())
}

fn as_reqwest(cause: &Cause) -> Option<&reqwest::Error> {
    match cause.downcast_ref() {
        Some(reqwest_middleware::Error::Reqwest(error)) => Some(error),
        _ => cause.downcast_ref(),
    }
}

#[cfg(test)]
mod tests;
