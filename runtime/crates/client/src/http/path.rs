//! The paths that a request may be given.

use reqwest::Url;

/// A path below an upstream's address.
///
/// Text such as `"/orders?open=true"` is taken as it stands. An array such as `["orders", id]` has
/// each segment escaped, so use that for anything a user typed.
pub trait IntoPath {
    /// Appends the path to `base`, whose host it cannot change. `None` if no URL can carry it.
    #[doc(hidden)]
    fn below(self, base: &Url) -> Option<Url>;
}

impl IntoPath for &str {
    fn below(self, base: &Url) -> Option<Url> {
        if self.is_empty() {
            return Some(base.clone());
        }
        // Joining spares parsing the host again. After `/.`, no text can be taken for another.
        let folder = base.path().trim_end_matches('/');
        base.join(&["/.", folder, "/", self.trim_start_matches('/')].concat())
            .ok()
    }
}

impl IntoPath for String {
    fn below(self, base: &Url) -> Option<Url> {
        self.as_str().below(base)
    }
}

impl IntoPath for &String {
    fn below(self, base: &Url) -> Option<Url> {
        self.as_str().below(base)
    }
}

impl<const N: usize> IntoPath for [&str; N] {
    fn below(self, base: &Url) -> Option<Url> {
        // Without one of these segments, the call would reach another resource.
        if self
            .iter()
            .any(|segment| matches!(*segment, "" | "." | ".."))
        {
            return None;
        }
        let escape = |segment| percent_encoding::utf8_percent_encode(segment, RESERVED).to_string();
        self.map(escape).join("/").below(base)
    }
}

const RESERVED: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

#[cfg(test)]
mod tests;
