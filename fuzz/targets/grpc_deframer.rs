//! However a stream's bytes are split, the deframer finds the messages that are in them.
#![no_main]

#[rustfmt::skip]
#[path = "../../runtime/crates/decoding/src/deframer.rs"]
mod deframer;

libfuzzer_sys::fuzz_target!(|input: (u8, &[u8])| {
    let (mut want, mut rest) = (Vec::new(), input.1);
    while let Some(([flag, length @ ..], body)) = rest.split_first_chunk::<5>()
        && let Some((message, after)) = body.split_at_checked(u32::from_be_bytes(*length) as usize)
    {
        want.push((*flag == 1, 5 + message.len()));
        rest = after;
    }
    let (mut deframer, mut found) = (deframer::Deframer::default(), Vec::new());
    for mut piece in input.1.chunks(usize::from(input.0) + 1) {
        while !piece.is_empty() {
            let count = deframer.advance(piece);
            assert!(count > 0);
            piece = &piece[count..];
            found.extend(
                deframer
                    .is_complete()
                    .then(|| (deframer.is_compressed(), deframer.seen())),
            );
        }
    }
    assert_eq!((found, deframer.is_mid_message()), (want, !rest.is_empty()));
});
