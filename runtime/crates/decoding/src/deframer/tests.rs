use super::*;

#[test]
fn messages_are_found_however_the_bytes_are_split() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let lengths = Vec::from_iter((0..20).map(|_| random.usize(..3) * random.usize(..300)));
        let frame =
            |&length: &usize| [&[0][..], &(length as u32).to_be_bytes(), &vec![1; length]].concat();
        let stream = Vec::from_iter(lengths.iter().flat_map(frame));
        let (mut deframer, mut found) = (Deframer::default(), Vec::new());
        for mut piece in stream.chunks(random.usize(1..400)) {
            while !piece.is_empty() {
                piece = &piece[deframer.advance(piece)..];
                found.extend(deframer.is_complete().then(|| deframer.seen() - PREFIX));
            }
        }
        assert_eq!(found, lengths, "seed {seed}");
    }
}
