//! What RFC 9113 asks of a server's headers, and the h2 crate leaves to its users.

use std::cell::RefCell;
use std::time::{Duration, SystemTime};

use bosun_engine::os::clock;
use http::header::{
    CONNECTION, CONTENT_LENGTH, COOKIE, DATE, Entry, TE, TRANSFER_ENCODING, UPGRADE, USER_AGENT,
};
use http::{HeaderMap, HeaderName, HeaderValue};

/// What a field takes in a `HeaderMap`, beyond its value.
const FIELD_OVERHEAD: usize = 128;

/// Joins a request's cookies into one field (section 8.2.3), which hyper does not do
/// (<https://github.com/hyperium/hyper/issues/2528>). Returns the memory that the headers take.
pub(super) fn prepare_request(headers: &mut HeaderMap) -> usize {
    if headers.len() > headers.keys_len()
        && let Entry::Occupied(mut cookies) = headers.entry(COOKIE)
    {
        let crumbs = Vec::from_iter(cookies.iter().map(HeaderValue::as_bytes));
        if let Ok(mut joined) = HeaderValue::from_bytes(&crumbs.join(&b"; "[..])) {
            joined.set_sensitive(cookies.iter().any(HeaderValue::is_sensitive));
            cookies.insert(joined);
        }
    }
    headers.values().map(|v| FIELD_OVERHEAD + v.len()).sum()
}

/// Whether the client is tonic's `Channel`, which must not get GOAWAY during a call. hyper's client
/// learns of a GOAWAY only when the connection closes or when it is given a request. It then drops
/// that request, and tonic does not retry. The black-box test
/// `tonics_channel_still_loses_the_call_after_a_goaway` fails once tonic no longer does this. Then
/// remove this function and `Closer::wait_for_gap`.
pub(super) fn is_from_tonic(headers: &HeaderMap) -> bool {
    let agent = headers
        .get(USER_AGENT)
        .and_then(|agent| agent.to_str().ok());
    agent.is_some_and(|agent| {
        agent
            .split(' ')
            .any(|product| product.starts_with("tonic/"))
    })
}

pub(super) fn content_length(headers: &HeaderMap) -> Option<u64> {
    headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

/// Removes HTTP/1's connection-specific fields (section 8.2.2), and adds those that hyper would.
/// gRPC's responses have no date.
pub(super) fn prepare_response(headers: &mut HeaderMap, length: Option<u64>, is_grpc: bool) {
    if headers.keys().any(is_connection_specific) {
        remove_connection_specific(headers);
    }
    if let Some(length) = length {
        headers
            .entry(CONTENT_LENGTH)
            .or_insert_with(|| length.into());
    }
    if !is_grpc {
        headers.entry(DATE).or_insert_with(date);
    }
}

fn is_connection_specific(name: &HeaderName) -> bool {
    [CONNECTION, TE, TRANSFER_ENCODING, UPGRADE].contains(name)
        || matches!(name.as_str(), "keep-alive" | "proxy-connection")
}

#[cold]
fn remove_connection_specific(headers: &mut HeaderMap) {
    let listed = headers.get_all(CONNECTION).into_iter();
    let listed = listed.flat_map(|value| value.to_str().unwrap_or_default().split(','));
    let mut names = Vec::from_iter(listed.filter_map(|name| name.trim().parse().ok()));
    names.extend(
        headers
            .keys()
            .filter(|n| is_connection_specific(n))
            .cloned(),
    );
    for name in names {
        headers.remove::<HeaderName>(name);
    }
}

fn date() -> HeaderValue {
    thread_local! {
        /// The last `Date` that was formatted, and the second that it stands for.
        static LAST: RefCell<(u64, HeaderValue)> = const { RefCell::new((0, HeaderValue::from_static(""))) };
    }
    let now = clock::system_time();
    let since_epoch = now.duration_since(SystemTime::UNIX_EPOCH);
    let second = since_epoch.unwrap_or(Duration::ZERO).as_secs();
    LAST.with_borrow_mut(|last| {
        if last.0 != second {
            let text = HeaderValue::try_from(httpdate::fmt_http_date(now));
            *last = (second, text.expect("a date is ASCII"));
        }
        last.1.clone()
    })
}
