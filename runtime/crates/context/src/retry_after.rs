//! The `Retry-After` header, which upstreams and collectors both send.

use std::time::Duration;

use bosun_engine::os::clock;
use http::HeaderMap;
use http::header::RETRY_AFTER;

/// Zero if there is no such header, and nothing if it cannot be read.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let Some(value) = headers.get(RETRY_AFTER) else {
        return Some(Duration::ZERO);
    };
    let text = value.to_str().ok()?;
    text.parse().ok().map(Duration::from_secs).or_else(|| {
        let date = httpdate::parse_http_date(text).ok()?;
        Some((date.duration_since(clock::system_time())).unwrap_or_default())
    })
}
