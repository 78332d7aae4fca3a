//! Joins records into an export request. Those of the three signals have the same field numbers.

use std::iter::Peekable;

use bosun_context::export::protobuf::Protobuf;
use bosun_context::export::scoped;

/// Some vendors take no more than a million bytes. Only a single record makes a larger message.
pub(super) const MESSAGE_BYTES: u32 = 900_000;
/// With its resource, even such a message is under the 4 MiB that a gRPC server takes by default.
pub(super) const MAX_RECORD_BYTES: u32 = 4_000_000;
/// What is left free at the front, for gRPC's flag and length.
pub(super) const PREFIX_BYTES: usize = 5;

/// The most that tags and lengths add to a record, or to the whole.
const OVERHEAD: usize = 16;

pub(super) struct Message {
    /// After [`PREFIX_BYTES`].
    pub(super) bytes: Vec<u8>,
    /// The spans, log records or data points in it.
    pub(super) items: u32,
}

/// Takes as many records as fit, and at least one. Each comes with its count of items.
pub(super) fn next<'a>(
    resource: &[u8],
    records: &mut Peekable<impl Iterator<Item = (&'a [u8], u32)>>,
    max_items: u32,
) -> Message {
    let mut scopes: Vec<(&[u8], Vec<&[u8]>)> = Vec::new();
    let (mut items, mut size) = (0, resource.len() + OVERHEAD);
    while let Some((record, count)) = records.next_if(|(record, _)| {
        let fits = size + record.len() + OVERHEAD <= MESSAGE_BYTES as usize;
        scopes.is_empty() || (fits && items < max_items)
    }) {
        (items, size) = (items + count, size + record.len() + OVERHEAD);
        let (scope, item) = scoped::split(record);
        match scopes.iter_mut().rfind(|(known, _)| *known == scope) {
            Some((_, all)) => all.push(item),
            None => scopes.push((scope, vec![item])),
        }
    }
    let mut bytes = Vec::with_capacity(PREFIX_BYTES + size);
    bytes.resize(PREFIX_BYTES, 0);
    bytes.nested(1, |out| {
        out.bytes(1, resource);
        for (scope, all) in scopes {
            out.nested(2, |out| {
                out.extend_from_slice(scope);
                all.into_iter().for_each(|item| out.bytes(2, item));
            });
        }
    });
    Message { bytes, items }
}
