//! Ids as text, without the formatting machinery, which costs ten times as much.

/// An id's `N` lower-case hex digits, with no allocation.
pub(crate) fn to_hex<const N: usize>(id: &[u8]) -> [u8; N] {
    let mut digits = [0; N];
    ::hex::encode_to_slice(id, &mut digits).expect("each byte has two digits");
    digits
}
