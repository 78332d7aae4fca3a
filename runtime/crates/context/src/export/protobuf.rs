//! Appends protobuf fields to a buffer, from borrowed values. prost encodes only owned messages.

use std::time::SystemTime;

use bosun_engine::os::clock::nanos;

const VARINT: u32 = 0;
const FIXED64: u32 = 1;
const LENGTH: u32 = 2;
const FIXED32: u32 = 5;

/// Each method takes the field's number first.
pub trait Protobuf {
    fn varint(&mut self, field: u32, value: u64);
    fn fixed32(&mut self, field: u32, value: u32);
    fn fixed64(&mut self, field: u32, value: u64);
    fn bytes(&mut self, field: u32, value: &[u8]);
    /// A field whose content `write` appends.
    fn nested(&mut self, field: u32, write: impl FnOnce(&mut Self));

    /// A `uint32` that is left out when it is zero, as it nearly always is.
    fn count(&mut self, field: u32, value: u32) {
        if value > 0 {
            self.varint(field, value.into());
        }
    }

    /// Nanoseconds since 1970.
    fn time(&mut self, field: u32, time: SystemTime) {
        let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH);
        self.fixed64(field, since_epoch.map_or(0, nanos));
    }
}

impl Protobuf for Vec<u8> {
    fn varint(&mut self, field: u32, value: u64) {
        put_pair(self, field << 3 | VARINT, value);
    }

    fn fixed32(&mut self, field: u32, value: u32) {
        put_varint(self, (field << 3 | FIXED32).into());
        self.extend_from_slice(&value.to_le_bytes());
    }

    fn fixed64(&mut self, field: u32, value: u64) {
        put_varint(self, (field << 3 | FIXED64).into());
        self.extend_from_slice(&value.to_le_bytes());
    }

    #[inline(always)]
    fn bytes(&mut self, field: u32, value: &[u8]) {
        put_pair(self, field << 3 | LENGTH, value.len() as u64);
        self.extend_from_slice(value);
    }

    #[inline(always)]
    fn nested(&mut self, field: u32, write: impl FnOnce(&mut Self)) {
        put_pair(self, field << 3 | LENGTH, 0);
        let start = self.len();
        write(self);
        match self.len() - start {
            length @ ..0x80 => self[start - 1] = length as u8,
            length => widen_length(self, start - 1, length),
        }
    }
}

#[inline(always)]
fn put_pair(out: &mut Vec<u8>, key: u32, value: u64) {
    if key < 0x80 && value < 0x80 {
        return out.extend_from_slice(&[key as u8, value as u8]);
    }
    put_long_pair(out, key, value);
}

fn put_long_pair(out: &mut Vec<u8>, key: u32, value: u64) {
    put_varint(out, key.into());
    put_varint(out, value);
}

fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Replaces the one byte that was left at `at` for the length.
#[cold]
fn widen_length(out: &mut Vec<u8>, at: usize, length: usize) {
    let mut encoded = Vec::new();
    put_varint(&mut encoded, length as u64);
    out.splice(at..=at, encoded);
}
