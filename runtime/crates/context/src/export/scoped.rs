//! A record in an OTLP queue: a length, the fields that give its instrumentation scope in a
//! `ScopeSpans` or the like, and then the `Span`, `LogRecord` or `Metric`.

use opentelemetry::InstrumentationScope;

use super::attributes::{AttributeLimits, Attributes};
use super::protobuf::Protobuf;

/// Starts a record whose scope has only a name.
pub fn start_named(out: &mut Vec<u8>, name: &str) {
    start_with(out, |out| {
        out.nested(1, |out| out.bytes(1, name.as_bytes()))
    });
}

pub fn start(out: &mut Vec<u8>, scope: &InstrumentationScope) {
    start_with(out, |out| {
        if let Some(url) = scope.schema_url() {
            out.bytes(3, url.as_bytes());
        }
        out.nested(1, |out| {
            out.bytes(1, scope.name().as_bytes());
            if let Some(version) = scope.version() {
                out.bytes(2, version.as_bytes());
            }
            let mut attributes = Attributes::new(out, 3, AttributeLimits::DEFAULT);
            attributes.extend(scope.attributes());
            attributes.finish(0);
        });
    });
}

fn start_with(out: &mut Vec<u8>, scope: impl FnOnce(&mut Vec<u8>)) {
    let at = out.len();
    out.extend_from_slice(&[0; 4]);
    scope(out);
    let length = (out.len() - at - 4) as u32;
    out[at..at + 4].copy_from_slice(&length.to_ne_bytes());
}

/// A record's scope, and the rest.
pub fn split(record: &[u8]) -> (&[u8], &[u8]) {
    let (length, rest) = record.split_first_chunk().expect("it starts with a length");
    rest.split_at(u32::from_ne_bytes(*length) as usize)
}
