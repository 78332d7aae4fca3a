//! Request ids.

use std::fmt;

use http::{HeaderMap, HeaderName, HeaderValue};

use crate::hex::to_hex;

pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

#[derive(Clone, Debug)]
pub enum RequestId {
    /// The caller's. It is visible ASCII.
    Given(HeaderValue),
    /// Shown as 32 hex digits.
    Made(u128),
}

impl RequestId {
    const MAX_LEN: usize = 128;

    /// The caller's id if it is fit to log and to send on, and otherwise a new one.
    pub fn of(headers: &HeaderMap) -> Self {
        Self::of_value(headers.get(REQUEST_ID))
    }

    pub fn of_value(given: Option<&HeaderValue>) -> Self {
        let fit = |id: &&HeaderValue| {
            (1..=Self::MAX_LEN).contains(&id.len())
                && id.as_bytes().iter().all(u8::is_ascii_graphic)
        };
        match given.filter(fit) {
            Some(id) => Self::Given(id.clone()),
            None => Self::random(),
        }
    }

    pub(super) fn random() -> Self {
        Self::Made(fastrand::u128(1..))
    }

    pub fn to_header(&self) -> HeaderValue {
        match self {
            Self::Given(id) => id.clone(),
            Self::Made(id) => HeaderValue::from_bytes(&to_hex::<32>(&id.to_be_bytes()))
                .expect("hex digits are a valid header value"),
        }
    }

    pub fn with_text<T>(&self, read: impl FnOnce(&str) -> T) -> T {
        match self {
            Self::Given(id) => read(id.to_str().unwrap_or_default()),
            Self::Made(id) => {
                read(str::from_utf8(&to_hex::<32>(&id.to_be_bytes())).unwrap_or_default())
            }
        }
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with_text(|text| f.write_str(text))
    }
}

#[cfg(test)]
mod tests;
