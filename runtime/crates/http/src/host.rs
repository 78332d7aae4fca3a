//! The rule on HTTP/1's `Host` header (RFC 9112, section 3.2), which hyper leaves to its users:
//! <https://github.com/hyperium/hyper/issues/3777>.

use http::{Request, Version};

use super::known_headers::KnownHeaders;

static IS_DELIMITER: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0);
    while byte < table.len() {
        table[byte] = matches!(byte as u8, 0..=b' ' | b'/' | b'\\' | b'@' | b'?' | b'#');
        byte += 1;
    }
    table
};

/// Says what is wrong with the request's `Host`, if anything.
pub fn check<B>(request: &Request<B>) -> Result<(), &'static str> {
    check_known(&KnownHeaders::of(request.headers()), request.version())
}

#[inline]
pub(super) fn check_known(
    headers: &KnownHeaders<'_>,
    version: Version,
) -> Result<(), &'static str> {
    let is_delimiter = |byte: &u8| IS_DELIMITER[usize::from(*byte)];
    match (headers.host, headers.has_more_hosts) {
        (None, _) if version == Version::HTTP_10 => Ok(()),
        (None, _) => Err("the request has no Host header; HTTP/1.1 needs one"),
        (_, true) => Err("the request has more than one Host header; send one"),
        (Some(host), _) if host.as_bytes().iter().any(is_delimiter) => {
            Err("the Host header is malformed; send a host and an optional port")
        }
        (Some(_), false) => Ok(()),
    }
}

#[cfg(test)]
mod tests;
