//! Properties of the parser. The repository's `tests/` run the program against Redis' own clients.

use bytes::BytesMut;
use fastrand::Rng;
use tokio_util::codec::Decoder;

use crate::resp::Resp;

/// The commands in `bytes` when they arrive in random pieces, and whether an error ended them.
fn decode(bytes: &[u8], random: &mut Rng) -> (Vec<Vec<Vec<u8>>>, bool) {
    let (mut codec, mut input, mut commands) = (Resp::new(4096), BytesMut::new(), Vec::new());
    for piece in bytes.chunks(random.usize(1..100)) {
        input.extend_from_slice(piece);
        while let Some(result) = codec.decode(&mut input).transpose() {
            let Ok(command) = result else {
                return (commands, true);
            };
            commands.push(command.words().into_iter().map(Vec::from).collect());
        }
    }
    (commands, false)
}

fn noise(random: &mut Rng) -> Vec<u8> {
    let length = random.usize(..30);
    Vec::from_iter((0..length).map(|_| random.choice(*b"*$\r\n\r\n0123- a\xff").unwrap()))
}

fn encode(commands: &[Vec<Vec<u8>>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for words in commands {
        bytes.extend(format!("*{}\r\n", words.len()).bytes());
        for word in words {
            bytes.extend([format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat());
        }
    }
    bytes
}

#[test]
fn commands_are_decoded_however_they_are_split_and_damage_is_judged_alike() {
    for seed in 0..2000 {
        let random = &mut Rng::with_seed(seed);
        let command = |_| Vec::from_iter((0..random.usize(..5)).map(|_| noise(random)));
        let commands = Vec::from_iter((0..4).map(command));
        let mut bytes = encode(&commands);
        assert_eq!(decode(&bytes, random), (commands, false), "seed {seed}");

        let at = random.usize(..bytes.len());
        bytes.splice(at..=at, noise(random));
        assert_eq!(
            decode(&bytes, random),
            decode(&bytes, random),
            "seed {seed}"
        );
    }
}
