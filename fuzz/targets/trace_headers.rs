//! Whatever is read from a W3C or B3 header is written back as a header that reads the same.
#![no_main]

#[rustfmt::skip]
#[path = "../../runtime/crates/context/src/trace/b3.rs"]
mod b3;
#[rustfmt::skip]
#[path = "../../runtime/crates/context/src/hex.rs"]
mod hex;
#[rustfmt::skip]
#[path = "../../runtime/crates/context/src/trace/ids.rs"]
mod ids;
#[rustfmt::skip]
#[path = "../../runtime/crates/context/src/trace/w3c.rs"]
mod w3c;

use std::collections::HashMap;

use http::{HeaderMap, HeaderValue};
use opentelemetry::trace::SpanId;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(value) = HeaderValue::from_bytes(input) else {
        return;
    };
    let parent = |value| w3c::parent(&HeaderMap::from_iter([(w3c::TRACEPARENT, value)]));
    if let Some(ids) = parent(value.clone()) {
        assert_eq!(parent(w3c::write_parent(ids)), Some(ids));
    }
    let header = |text: &str| HeaderValue::from_str(text).expect("what is written is a header");
    w3c::state(&value);
    if let Some(state) = w3c::write_state(&value) {
        assert_eq!(w3c::write_state(&header(&state)), Some(state));
    }
    let written = w3c::write_baggage(&w3c::baggage(&value));
    let count = written
        .split(',')
        .filter(|member| !member.is_empty())
        .count();
    assert!(written.len() <= 8192 && w3c::baggage(&header(&written)).len() == count);

    let names = [
        "b3",
        "x-b3-traceid",
        "x-b3-spanid",
        "x-b3-sampled",
        "x-b3-flags",
    ];
    let fields: HashMap<_, _> = names
        .into_iter()
        .zip(value.to_str().unwrap_or_default().split(' '))
        .collect();
    let read = b3::parent(|name| fields.get(name).copied());
    if let Some(ids) = read.filter(|ids| ids.span != SpanId::INVALID) {
        for form in [b3::B3::Single, b3::B3::Multiple] {
            let mut written = HashMap::new();
            form.write(ids, |name, value| drop(written.insert(name, value)));
            assert_eq!(
                b3::parent(|name| written.get(name).map(String::as_str)),
                Some(ids)
            );
        }
    }
});
