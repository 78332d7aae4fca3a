//! Tells the pages what is known only once the set-up has finished.
//!
//! The pages are routes inside the service's own router, so a request's extensions are the only way
//! to reach them.

use std::sync::Arc;

use bosun_http::{Destination, DocumentEdit, Filter, Inbound, Verdict};

pub(super) const DOCUMENT: &str = "/openapi.json";

/// A request extension, and the filter that adds it.
#[derive(Clone)]
pub(super) enum Pages {
    /// `BOSUN_DOCS` is off.
    Hidden,
    /// The document needs these edits.
    Edited(Arc<[DocumentEdit]>),
}

impl Filter for Pages {
    fn apply(&self, request: Inbound<'_>) -> Verdict {
        let is_needed = matches!(self, Self::Hidden) || request.head.uri.path().ends_with(DOCUMENT);
        if is_needed && matches!(request.destination, Destination::Router) {
            request.head.extensions.insert(self.clone());
        }
        Verdict::Pass
    }
}
