//! The fields of an event or a span. All their text shares one buffer, which can be used again.

use std::fmt::{self, Write as _};
use std::ops::Range;

use tracing::field::{self, Visit};

/// Longer values are cut, so that one record cannot fill the writer's queue.
pub(super) const MAX_VALUE_BYTES: usize = 32 << 10;

#[derive(Clone, Copy)]
pub(super) enum Value<Text> {
    Text(Text),
    Signed(i64),
    Unsigned(u64),
    /// Finite.
    Float(f64),
    Flag(bool),
}

impl<T> Value<T> {
    fn map<U>(self, convert: impl FnOnce(T) -> U) -> Value<U> {
        match self {
            Self::Text(text) => Value::Text(convert(text)),
            Self::Signed(number) => Value::Signed(number),
            Self::Unsigned(number) => Value::Unsigned(number),
            Self::Float(number) => Value::Float(number),
            Self::Flag(flag) => Value::Flag(flag),
        }
    }
}

impl fmt::Display for Value<&str> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Signed(number) => write!(f, "{number}"),
            Self::Unsigned(number) => write!(f, "{number}"),
            Self::Float(number) => write!(f, "{number:?}"),
            Self::Flag(flag) => write!(f, "{flag}"),
        }
    }
}

pub(super) type Field<'a> = (&'static str, Value<&'a str>);

/// In order, each name once.
#[derive(Default)]
pub(super) struct Fields {
    text: String,
    entries: Vec<(&'static str, Value<Range<usize>>)>,
}

impl Fields {
    pub(super) fn set(&mut self, name: &'static str, value: Value<&str>) {
        let value = value.map(|text| self.keep(|buffer| buffer.push_str(text)));
        self.put(name, value);
    }

    pub(super) fn set_text(&mut self, name: &'static str, text: &str) {
        self.set(name, Value::Text(text));
    }

    fn keep(&mut self, write: impl FnOnce(&mut String)) -> Range<usize> {
        let start = self.text.len();
        write(&mut self.text);
        if self.text.len() - start > MAX_VALUE_BYTES {
            let end = self.text.floor_char_boundary(start + MAX_VALUE_BYTES);
            self.text.replace_range(end.., "…");
        }
        start..self.text.len()
    }

    fn put(&mut self, name: &'static str, value: Value<Range<usize>>) {
        match self.entries.iter_mut().find(|(known, _)| *known == name) {
            Some((_, old)) => *old = value,
            None => self.entries.push((name, value)),
        }
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = Field<'_>> {
        let read = |range| &self.text[range];
        (self.entries.iter()).map(move |(name, value)| (*name, value.clone().map(read)))
    }

    /// Adds the fields of an enclosing span. The inner value of a name wins.
    pub(super) fn inherit(&mut self, outer: &Self) {
        for (name, value) in outer.iter() {
            if !name.starts_with("otel.") && self.entries.iter().all(|(known, _)| *known != name) {
                self.set(name, value);
            }
        }
    }

    /// A copy, so that the text of replaced values does not pile up in a span that lasts.
    pub(super) fn updated(&self, new: &Self) -> Self {
        let mut updated = Self::default();
        for (name, value) in self.iter().chain(new.iter()) {
            updated.set(name, value);
        }
        updated
    }

    /// Empty, and with its buffers unless one large record has grown them.
    pub(super) fn recycled(mut self) -> Self {
        if self.text.capacity() > MAX_VALUE_BYTES {
            return Self::default();
        }
        self.text.clear();
        self.entries.clear();
        self
    }
}

impl Visit for Fields {
    fn record_bool(&mut self, field: &field::Field, value: bool) {
        self.put(field.name(), Value::Flag(value));
    }

    fn record_i64(&mut self, field: &field::Field, value: i64) {
        self.put(field.name(), Value::Signed(value));
    }

    fn record_u64(&mut self, field: &field::Field, value: u64) {
        self.put(field.name(), Value::Unsigned(value));
    }

    fn record_u128(&mut self, field: &field::Field, value: u128) {
        match u64::try_from(value) {
            Ok(value) => self.record_u64(field, value), // Such as `Duration::as_millis`.
            Err(_) => self.record_debug(field, &value),
        }
    }

    fn record_f64(&mut self, field: &field::Field, value: f64) {
        match value.is_finite() {
            true => self.put(field.name(), Value::Float(value)),
            false => self.record_debug(field, &value),
        }
    }

    fn record_str(&mut self, field: &field::Field, value: &str) {
        self.set(field.name(), Value::Text(value));
    }

    fn record_error(&mut self, field: &field::Field, error: &(dyn std::error::Error + 'static)) {
        self.set_text(field.name(), &with_causes(error));
    }

    fn record_debug(&mut self, field: &field::Field, value: &dyn fmt::Debug) {
        let range = self.keep(|buffer| _ = write!(buffer, "{value:?}"));
        self.put(field.name(), Value::Text(range));
    }
}

/// An error's message, followed by those of its sources.
pub fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    let messages: Vec<_> = chain.map(ToString::to_string).collect();
    messages.join(": ")
}
