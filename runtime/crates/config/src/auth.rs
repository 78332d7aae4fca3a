//! Whose bearer tokens a service takes.

use http::Uri;

use super::hosts::is_loopback;
use super::parse::{self, Parsed};
use super::reader::Reader;

#[derive(Clone, Debug)]
pub struct AuthSettings {
    pub issuer: Option<String>,
    pub audiences: Vec<String>,
    pub jwks_url: Option<String>,
}

#[rustfmt::skip]
pub(super) fn read(r: &mut Reader) -> AuthSettings {
    AuthSettings {
        issuer: r.optional("BOSUN_AUTH_ISSUER", "none",
            "The URL of the OpenID Connect issuer, for a service that asks for bearer tokens.",
            secure_url),
        audiences: r.optional("BOSUN_AUTH_AUDIENCE", "none",
            "What a token's `aud` must hold. With a list, any one of them will do.",
            |text| Ok(parse::list(text))).unwrap_or_default(),
        jwks_url: r.optional("BOSUN_AUTH_JWKS_URL", "found by discovery",
            "Where the issuer's keys are.",
            secure_url),
    }
}

fn secure_url(text: &str) -> Parsed<String> {
    let url = text.parse::<Uri>().ok();
    let parts = url
        .as_ref()
        .and_then(|url| url.scheme_str().zip(url.host()));
    match parts {
        Some(("https", _)) => Ok(text.to_owned()),
        Some(("http", host)) if is_loopback(host) => Ok(text.to_owned()),
        _ => Err("use a URL that starts with https://; only loopback may have http://".into()),
    }
}
