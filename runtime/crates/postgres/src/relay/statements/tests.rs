use futures_util::FutureExt;
use proptest::prelude::*;

use super::*;

proptest! {
    #[test]
    fn each_bind_follows_the_parse_of_its_own_statement(
        steps in prop::collection::vec((0..4, "[ab]?", "[a-z]{0,9}"), 0..30),
        buffer in 1..64_usize,
    ) {
        let (mut sent, mut want, mut open) = (Vec::new(), Vec::new(), HashMap::new());
        for (step, name, text) in &steps {
            let (name, text) = (name.as_bytes(), text.as_bytes());
            match (step, open.get(name)) {
                (0, _) => {
                    open.insert(name, text);
                    sent.extend([frame(b'P', &[name, b"\0", text]), frame(b'D', &[b"S", name, b"\0"])]);
                    want.extend([frame(b'P', &[b"\0", text]), frame(b'D', &[b"S\0"])]);
                }
                (1, Some(sql)) => {
                    sent.push(frame(b'B', &[b"p\0", name, b"\0", text]));
                    want.extend([frame(b'P', &[b"\0", sql]), frame(b'B', &[b"p\0\0", text])]);
                    want.push(frame(b'D', &[b"Pp\0"]));
                }
                (2, _) => {
                    open.remove(name);
                    sent.push(frame(b'C', &[b"S", name, b"\0"]));
                    want.push(frame(b'C', &[b"S\0"]));
                }
                _ => {
                    let other = [frame(b'Q', &[text]), frame(b'C', &[b"P\0"]), frame(b'S', &[])];
                    sent.extend(other.clone());
                    want.extend(other);
                }
            }
        }
        let (sent, mut got) = (sent.concat(), Vec::new());
        let relay = Statements::default().relay(BufReader::with_capacity(buffer, &*sent), &mut got);
        relay.now_or_never().unwrap().unwrap();
        prop_assert_eq!(got, want.concat());
    }
}
