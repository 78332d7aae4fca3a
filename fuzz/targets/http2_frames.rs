//! However a connection's bytes are split, the scanner finds the frames that are in them.
#![no_main]

#[rustfmt::skip]
#[path = "../../runtime/crates/http/src/http2/frames.rs"]
mod frames;

use frames::Frames;

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

libfuzzer_sys::fuzz_target!(|input: (u8, &[u8])| {
    let (piece, bytes) = (usize::from(input.0) + 1, [PREFACE, input.1].concat());
    let (mut count, mut rest) = (0, input.1);
    while let Some(([a, b, c, ..], payload)) = rest.split_first_chunk::<9>() {
        count += 1;
        rest = payload
            .get(u32::from_be_bytes([0, *a, *b, *c]) as usize..)
            .unwrap_or_default();
    }
    let (mut whole, mut split) = (Frames::default(), Frames::default());
    assert_eq!(whole.scan(&bytes).frames, count);
    assert_eq!(
        bytes
            .chunks(piece)
            .map(|piece| split.scan(piece).frames)
            .sum::<usize>(),
        count
    );
    assert_eq!(whole.head_bytes(), split.head_bytes());
    assert_eq!(frames::is_preface(&bytes), Some(true));
});
