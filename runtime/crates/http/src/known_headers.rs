//! The request headers that Bosun itself reads, found in one pass.
//!
//! Most are absent, and hashing one name to learn that costs as much as looking at five headers.

use bosun_context::trace::Trace;
use http::{HeaderMap, HeaderValue};

#[derive(Default)]
pub(super) struct KnownHeaders<'a> {
    /// The first of each.
    pub(super) host: Option<&'a HeaderValue>,
    pub(super) request_id: Option<&'a HeaderValue>,
    pub(super) content_type: Option<&'a HeaderValue>,
    pub(super) grpc_timeout: Option<&'a HeaderValue>,
    pub(super) has_more_hosts: bool,
    pub(super) has_trace_context: bool,
}

impl<'a> KnownHeaders<'a> {
    #[inline]
    pub(super) fn of(headers: &'a HeaderMap) -> Self {
        let mut known = Self::default();
        for (name, value) in headers {
            match name.as_str() {
                "host" if known.host.is_some() => known.has_more_hosts = true,
                "host" => known.host = Some(value),
                "x-request-id" => known.request_id = known.request_id.or(Some(value)),
                "content-type" => known.content_type = known.content_type.or(Some(value)),
                "grpc-timeout" => known.grpc_timeout = known.grpc_timeout.or(Some(value)),
                other => known.has_trace_context |= Trace::reads(other),
            }
        }
        known
    }
}
