use super::*;

#[test]
fn the_protocol_is_known_as_soon_as_the_bytes_differ() {
    assert_eq!(is_preface(b"P"), None);
    assert_eq!(is_preface(b"PO"), Some(false));
    assert_eq!(is_preface(&PREFACE[..23]), None);
    assert_eq!(is_preface(PREFACE), Some(true));
}

#[test]
fn heads_are_found_however_the_bytes_are_split() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        // Each byte, and whether a head is open after it.
        let mut stream = Vec::from_iter(PREFACE.iter().map(|&byte| (byte, true)));
        let mut frame = |kind: u8, flags: u8, len: u8, open_inside: bool, open_after: bool| {
            let header = [0, 0, len, kind, flags, 0, 0, 0, 1];
            let bytes = header.into_iter().chain(vec![1; len.into()]);
            let open = |i| match i {
                _ if i == 8 + usize::from(len) => open_after,
                0..8 => true,
                _ => open_inside,
            };
            stream.extend(bytes.enumerate().map(|(i, byte)| (byte, open(i))));
        };
        frame(4, 0, 6, true, false);
        for _ in 0..10 {
            match random.u8(..3) {
                0 => frame(0, 4, random.u8(..20), false, false),
                1 => frame(1, 4, random.u8(..20), true, false),
                _ => {
                    frame(1, 0, random.u8(..20), true, true);
                    frame(9, 4, random.u8(..20), true, false);
                }
            }
        }

        let (mut frames, mut open_before) = (Frames::default(), true);
        for piece in stream.chunks(random.usize(1..40)) {
            let (bytes, open): (Vec<u8>, Vec<bool>) = piece.iter().copied().unzip();
            let was_outside = !open_before || open.contains(&false);
            assert_eq!(frames.scan(&bytes).left_head, was_outside, "seed {seed}");
            open_before = frames.is_in_head();
            assert_eq!(Some(&open_before), open.last(), "seed {seed}");
        }
    }
}
