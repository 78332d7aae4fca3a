//! Appends one JSON object to a buffer. serde_json escapes any text that needs it, and writes numbers.

use std::cell::Cell;
use std::time::{Duration, SystemTime};

use super::fields::Value;

pub(super) struct Object<'a>(&'a mut Vec<u8>);

impl<'a> Object<'a> {
    /// `members` adds at least one.
    pub(super) fn write(out: &'a mut Vec<u8>, members: impl FnOnce(&mut Self)) {
        out.push(b'{');
        let mut object = Self(out);
        members(&mut object);
        *object.0.last_mut().expect("there is a comma") = b'}';
    }

    /// For a key of Bosun's own, with a value that needs no escaping either.
    #[inline(always)]
    pub(super) fn plain(&mut self, key: &'static str, value: &[u8]) {
        self.own_key(key);
        self.0.push(b'"');
        self.0.extend_from_slice(value);
        self.0.extend_from_slice(b"\",");
    }

    #[inline(always)]
    pub(super) fn text(&mut self, key: &'static str, value: &str) {
        self.own_key(key);
        string(self.0, value, b',');
    }

    /// For any key.
    pub(super) fn field(&mut self, key: &str, value: Value<&str>) {
        string(self.0, key, b':');
        let written = match value {
            Value::Text(text) => return string(self.0, text, b','),
            Value::Signed(number) => serde_json::to_writer(&mut *self.0, &number),
            Value::Unsigned(number) => serde_json::to_writer(&mut *self.0, &number),
            Value::Float(number) => serde_json::to_writer(&mut *self.0, &number),
            Value::Flag(flag) => serde_json::to_writer(&mut *self.0, &flag),
        };
        written.expect("a Vec takes every write");
        self.0.push(b',');
    }

    pub(super) fn object(&mut self, key: &'static str, members: impl FnOnce(&mut Object<'_>)) {
        self.own_key(key);
        Object::write(self.0, members);
        self.0.push(b',');
    }

    #[inline(always)]
    fn own_key(&mut self, key: &'static str) {
        self.0.push(b'"');
        self.0.extend_from_slice(key.as_bytes());
        self.0.extend_from_slice(b"\":");
    }
}

fn string(out: &mut Vec<u8>, text: &str, then: u8) {
    if needs_escapes(text.as_bytes()) {
        serde_json::to_writer(&mut *out, text).expect("a Vec takes every write");
        return out.push(then);
    }
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.extend_from_slice(&[b'"', then]);
}

fn needs_escapes(text: &[u8]) -> bool {
    (text.iter()).any(|byte| matches!(byte, ..b' ' | b'"' | b'\\'))
}

/// RFC 3339 with microseconds. A thread works out the date once a second.
pub(super) fn timestamp(time: SystemTime) -> [u8; 27] {
    thread_local! {
        static LAST: Cell<(u64, [u8; 27])> = const { Cell::new((u64::MAX, [0; 27])) };
    }
    let since_epoch = (time.duration_since(SystemTime::UNIX_EPOCH)).unwrap_or_default();
    let (second, mut text) = LAST.get();
    if second != since_epoch.as_secs() {
        let whole = SystemTime::UNIX_EPOCH + Duration::from_secs(since_epoch.as_secs());
        let formatted = humantime::format_rfc3339_micros(whole).to_string();
        text = formatted
            .as_bytes()
            .try_into()
            .expect("a year has four digits");
        LAST.set((since_epoch.as_secs(), text));
    }
    let mut micros = since_epoch.subsec_micros();
    for digit in text[20..26].iter_mut().rev() {
        *digit = b'0' + (micros % 10) as u8;
        micros /= 10;
    }
    text
}
