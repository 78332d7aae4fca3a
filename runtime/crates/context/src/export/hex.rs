//! Ids as lower-case hex digits, without the formatting machinery, which costs ten times as much.

/// `{:016x}`
#[inline]
pub(crate) fn of_u64(id: u64) -> [u8; 16] {
    let mut text = [0; 16];
    text[..8].copy_from_slice(&of_u32((id >> 32) as u32));
    text[8..].copy_from_slice(&of_u32(id as u32));
    text
}

/// `{:032x}`
#[inline]
pub(crate) fn of_u128(id: u128) -> [u8; 32] {
    let mut text = [0; 32];
    text[..16].copy_from_slice(&of_u64((id >> 64) as u64));
    text[16..].copy_from_slice(&of_u64(id as u64));
    text
}

/// Gives each digit a byte of one word, and converts all eight at once.
#[inline]
fn of_u32(id: u32) -> [u8; 8] {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let mut digits = u64::from(id);
    digits = (digits | digits << 16) & 0x0000_ffff_0000_ffff;
    digits = (digits | digits << 8) & 0x00ff_00ff_00ff_00ff;
    digits = (digits | digits << 4) & (0x0f * EACH);
    let is_letter = ((digits + 6 * EACH) >> 4) & EACH;
    (digits + u64::from(b'0') * EACH + is_letter * u64::from(b'a' - b'9' - 1)).to_be_bytes()
}
