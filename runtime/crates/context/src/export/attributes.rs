//! The attributes of a span, an event, a link or a log record, in OTLP's encoding.

use opentelemetry::{Array, KeyValue, Value};

use super::protobuf::Protobuf;

/// The fields of `AnyValue`.
const STRING: u32 = 1;
const BOOL: u32 = 2;
const INT: u32 = 3;
const DOUBLE: u32 = 4;
const ARRAY: u32 = 5;

/// Takes attributes, as a metric's labels or straight into a span's encoding.
pub trait AttributeSink {
    fn text(&mut self, key: &'static str, value: &str);
    fn integer(&mut self, key: &'static str, value: i64);
}

impl AttributeSink for Vec<KeyValue> {
    fn text(&mut self, key: &'static str, value: &str) {
        self.push(KeyValue::new(key, value.to_owned()));
    }

    fn integer(&mut self, key: &'static str, value: i64) {
        self.push(KeyValue::new(key, value));
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AttributeLimits {
    pub count: u32,
    /// In characters.
    pub length: usize,
}

impl AttributeLimits {
    /// The specification's.
    pub const DEFAULT: Self = Self {
        count: 128,
        length: usize::MAX,
    };
}

/// Appends `KeyValue` messages as one repeated field.
pub struct Attributes<'a> {
    out: &'a mut Vec<u8>,
    field: u32,
    limits: AttributeLimits,
    offered: u32,
    /// These follow later, and take the place of any attribute with the same key.
    overriding: &'a [KeyValue],
}

impl<'a> Attributes<'a> {
    pub fn new(out: &'a mut Vec<u8>, field: u32, limits: AttributeLimits) -> Self {
        Self {
            out,
            field,
            limits,
            offered: 0,
            overriding: &[],
        }
    }

    /// Appends what `describe` gives, and then `own`. OTLP forbids a repeated key, so a key that is
    /// in both has its value from `own`.
    pub(crate) fn merge(&mut self, describe: impl FnOnce(&mut Self), own: &'a [KeyValue]) {
        self.overriding = own;
        describe(self);
        self.overriding = &[];
        self.extend(own);
    }

    pub fn float(&mut self, key: &str, value: f64) {
        self.add(key, |out| out.fixed64(DOUBLE, value.to_bits()));
    }

    pub fn flag(&mut self, key: &str, value: bool) {
        self.add(key, |out| out.varint(BOOL, value.into()));
    }

    pub(crate) fn extend<'k>(&mut self, all: impl IntoIterator<Item = &'k KeyValue>) {
        let length = self.limits.length;
        for KeyValue { key, value, .. } in all {
            self.add(key.as_str(), |out| any_value(out, value, length));
        }
    }

    /// In each of OTLP's messages, the count of those dropped is the next field.
    pub fn finish(self, dropped_before: u32) {
        let dropped = self.offered.saturating_sub(self.limits.count);
        (self.out).count(self.field + 1, dropped.saturating_add(dropped_before));
    }

    #[inline(always)]
    fn add(&mut self, key: &str, value: impl FnOnce(&mut Vec<u8>)) {
        if self.overriding.iter().any(|own| own.key.as_str() == key) {
            return;
        }
        self.offered += 1;
        if self.offered <= self.limits.count {
            self.out.nested(self.field, |out| {
                out.bytes(1, key.as_bytes());
                out.nested(2, value);
            });
        }
    }
}

impl AttributeSink for Attributes<'_> {
    #[inline(never)]
    fn text(&mut self, key: &'static str, value: &str) {
        let length = self.limits.length;
        self.add(key, |out| string(out, value, length));
    }

    #[inline(never)]
    fn integer(&mut self, key: &'static str, value: i64) {
        self.add(key, |out| out.varint(INT, value as u64));
    }
}

#[inline(always)]
fn string(out: &mut Vec<u8>, text: &str, length: usize) {
    let cut = (text.len() > length).then(|| text.char_indices().nth(length));
    let end = cut.flatten().map_or(text.len(), |(end, _)| end);
    out.bytes(STRING, &text.as_bytes()[..end]);
}

fn any_value(out: &mut Vec<u8>, value: &Value, length: usize) {
    fn array<T: Clone + Into<Value>>(out: &mut Vec<u8>, items: &[T], length: usize) {
        out.nested(ARRAY, |out| {
            for item in items {
                out.nested(1, |out| any_value(out, &item.clone().into(), length));
            }
        });
    }
    match value {
        Value::Bool(flag) => out.varint(BOOL, (*flag).into()),
        Value::I64(number) => out.varint(INT, *number as u64),
        Value::F64(number) => out.fixed64(DOUBLE, number.to_bits()),
        Value::Array(Array::Bool(items)) => array(out, items, length),
        Value::Array(Array::I64(items)) => array(out, items, length),
        Value::Array(Array::F64(items)) => array(out, items, length),
        Value::Array(Array::String(items)) => array(out, items, length),
        text => string(out, &text.as_str(), length),
    }
}

#[cfg(test)]
mod tests;
