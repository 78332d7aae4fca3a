//! The rule on HTTP/1's `Host` header (RFC 9112, section 3.2), which hyper leaves to its users:
//! <https://github.com/hyperium/hyper/issues/3777>.

use http::header::HOST;
use http::{Request, Version};

/// Says what is wrong with an HTTP/1 request's `Host`, if anything.
pub fn check<B>(request: &Request<B>) -> Result<(), &'static str> {
    let is_delimiter = |byte: &u8| matches!(byte, 0..=b' ' | b'/' | b'\\' | b'@' | b'?' | b'#');
    let mut hosts = request.headers().get_all(HOST).into_iter();
    match (hosts.next(), hosts.next()) {
        (None, _) if request.version() == Version::HTTP_10 => Ok(()),
        (None, _) => Err("the request has no Host header; HTTP/1.1 needs one"),
        (_, Some(_)) => Err("the request has more than one Host header; send one"),
        (Some(host), _) if host.as_bytes().iter().any(is_delimiter) => {
            Err("the Host header is malformed; send a host and an optional port")
        }
        (Some(_), None) => Ok(()),
    }
}

#[cfg(test)]
mod tests;
