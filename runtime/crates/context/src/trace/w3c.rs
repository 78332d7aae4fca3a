//! The W3C Trace Context and Baggage headers, read as strictly as their specifications ask.
//!
//! A header that breaks the rules is dropped in silence: a client must not be able to fill the log.

use std::sync::LazyLock;

use http::{HeaderMap, HeaderName, HeaderValue};
use opentelemetry::Context;
use opentelemetry::baggage::{Baggage, BaggageExt};
use opentelemetry::propagation::text_map_propagator::FieldIter;
use opentelemetry::propagation::{Extractor, Injector, TextMapPropagator};
use opentelemetry::trace::{SpanId, TraceFlags, TraceId, TraceState};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::ids::{Ids, W3C_FLAGS, unhex};

pub(super) const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
pub(super) const TRACESTATE: HeaderName = HeaderName::from_static("tracestate");
pub(super) const BAGGAGE: HeaderName = HeaderName::from_static("baggage");

const MAX_STATE_MEMBERS: usize = 32;
const MAX_BAGGAGE_MEMBERS: usize = 64;
const MAX_BAGGAGE_BYTES: usize = 8192;

/// The caller's span, if there is exactly one `traceparent` and it is valid.
pub(super) fn parent(headers: &HeaderMap) -> Option<Ids> {
    let mut values = headers.get_all(TRACEPARENT).iter();
    let (Some(value), None) = (values.next(), values.next()) else {
        return None;
    };
    let (known, rest) = value.as_bytes().trim_ascii().split_first_chunk::<55>()?;
    let [version] = unhex(&known[..2])?;
    let ends_well = match version {
        0 => rest.is_empty(),
        0xff => false,
        _ => matches!(rest, [] | [b'-', ..]), // A later version may add fields.
    };
    let [flags] = unhex(&known[53..])?;
    let ids = Ids {
        trace: TraceId::from_bytes(unhex(&known[3..35])?),
        span: SpanId::from_bytes(unhex(&known[36..52])?),
        flags: TraceFlags::new(flags & W3C_FLAGS),
    };
    let separated = [known[2], known[35], known[52]] == *b"---";
    let nonzero = ids.trace != TraceId::INVALID && ids.span != SpanId::INVALID;
    (ends_well && separated && nonzero).then_some(ids)
}

pub(super) fn write_parent(ids: Ids) -> HeaderValue {
    let mut text = *b"00-00000000000000000000000000000000-0000000000000000-00";
    text[3..35].copy_from_slice(&ids.trace_hex());
    text[36..52].copy_from_slice(&ids.span_hex());
    text[54] += ids.w3c_flags();
    HeaderValue::from_bytes(&text).expect("digits and hyphens")
}

/// A list that may be spread over several headers, as one value.
pub(super) fn list(headers: &HeaderMap, name: HeaderName) -> Option<HeaderValue> {
    let all = headers.get_all(name);
    if all.iter().nth(1).is_none() {
        return all.iter().next().cloned();
    }
    let parts: Vec<_> = all.iter().map(HeaderValue::as_bytes).collect();
    HeaderValue::from_bytes(&parts.join(&b',')).ok()
}

fn members(list: &HeaderValue) -> impl Iterator<Item = &str> {
    let members = list.to_str().unwrap_or_default().split(',');
    members.map(str::trim).filter(|member| !member.is_empty())
}

pub(super) fn state(list: &HeaderValue) -> Option<TraceState> {
    TraceState::from_key_value(state_members(list)?).ok()
}

pub(super) fn write_state(list: &HeaderValue) -> Option<String> {
    let members = state_members(list)?.into_iter();
    Some(Vec::from_iter(members.map(|(key, value)| format!("{key}={value}"))).join(","))
}

/// One bad member voids the whole state. Of a repeated key, the first is kept.
fn state_members(list: &HeaderValue) -> Option<Vec<(&str, &str)>> {
    let mut pairs: Vec<(&str, &str)> = Vec::new();
    for (index, member) in members(list).enumerate() {
        let (key, value) = member.split_once('=')?;
        let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let valid = index < MAX_STATE_MEMBERS
            && key.len() <= 256
            && key.starts_with(plain)
            && key.chars().all(|c| plain(c) || "_-*/@".contains(c))
            && (1..=256).contains(&value.len())
            && !value.contains(['=', '\t']);
        if !valid {
            return None;
        }
        if pairs.iter().all(|(known, _)| *known != key) {
            pairs.push((key, value));
        }
    }
    Some(pairs)
}

/// Bad members, and those beyond the limits, are left out.
pub(super) fn baggage(list: &HeaderValue) -> Baggage {
    let mut baggage = Baggage::new();
    for member in within_limits(members(list)) {
        let (pair, properties) = member.split_once(';').unwrap_or((member, ""));
        if let Some((key, value)) = pair.split_once('=') {
            let value = percent_decode_str(value.trim()).decode_utf8_lossy();
            // This checks that the key is a token.
            baggage.insert_with_metadata(key.trim().to_owned(), value.into_owned(), properties);
        }
    }
    baggage
}

pub(super) fn write_baggage(baggage: &Baggage) -> String {
    const ESCAPED: &AsciiSet = &(CONTROLS.add(b' ').add(b'"').add(b'%').add(b'+'))
        .add(b',')
        .add(b';')
        .add(b'\\');
    let members = baggage.iter().map(|(key, (value, properties))| {
        let value = utf8_percent_encode(value.as_str(), ESCAPED);
        match properties.as_str() {
            "" => format!("{key}={value}"),
            properties => format!("{key}={value};{properties}"),
        }
    });
    within_limits(members).collect::<Vec<_>>().join(",")
}

/// Reads and writes `baggage` on users' own transports, by the same rules as on a request.
#[derive(Debug)]
pub struct BaggagePropagator;

impl TextMapPropagator for BaggagePropagator {
    fn inject_context(&self, context: &Context, injector: &mut dyn Injector) {
        if !context.baggage().is_empty() {
            injector.set(BAGGAGE.as_str(), write_baggage(context.baggage()));
        }
    }

    fn extract_with_context(&self, context: &Context, extractor: &dyn Extractor) -> Context {
        let list = extractor.get(BAGGAGE.as_str());
        match list.and_then(|list| list.parse().ok()) {
            Some(list) => context.with_baggage(baggage(&list)),
            None => context.clone(),
        }
    }

    fn fields(&self) -> FieldIter<'_> {
        static NAMES: LazyLock<[String; 1]> = LazyLock::new(|| [BAGGAGE.to_string()]);
        FieldIter::new(&*NAMES)
    }
}

fn within_limits<T: AsRef<str>>(members: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
    let mut room = MAX_BAGGAGE_BYTES + 1; // The last member needs no comma.
    members.take(MAX_BAGGAGE_MEMBERS).filter(move |member| {
        let left = room.checked_sub(member.as_ref().len() + 1);
        left.inspect(|&left| room = left).is_some()
    })
}

#[cfg(test)]
mod tests;
