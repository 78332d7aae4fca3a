use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::Data;

use super::*;

#[test]
fn the_ends_of_messages_are_found_however_the_bytes_are_split() {
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut stream, mut ends, mut is_open) = (Vec::new(), Vec::new(), false);
        for _ in 0..12 {
            let mut frame = if random.u8(..4) == 0 {
                Frame::ping(vec![0; random.usize(..100)])
            } else {
                let length = random.choice([0, 5, 125, 126, 70_000]).unwrap();
                let kind = if is_open {
                    Data::Continue
                } else {
                    Data::Binary
                };
                is_open = random.bool();
                Frame::message(vec![0x82; length], OpCode::Data(kind), !is_open)
            };
            frame.header_mut().mask = Some([1, 2, 3, 4]);
            frame.format(&mut stream).unwrap();
            ends.extend((!is_open).then_some(stream.len()));
        }
        let (mut frames, mut position) = (FrameScanner::default(), 0);
        while position < stream.len() {
            let next_end = ends.iter().find(|&&end| end > position);
            let stop = *next_end.unwrap_or(&stream.len());
            let end = stop.min(position + random.choice([1, 3, 40, 4096]).unwrap());
            frames.scan(&stream[std::mem::replace(&mut position, end)..end]);
            assert_eq!(
                frames.is_between_messages(),
                ends.contains(&end),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn a_large_message_starts_a_read_of_its_own() {
    let mut stream = Vec::new();
    let ends = [5, 5, 70_000, 70_000, 5].map(|length| {
        let frame = Frame::message(vec![0; length], OpCode::Data(Data::Binary), true);
        frame.format(&mut stream).unwrap();
        stream.len()
    });
    let (mut frames, mut position) = (FrameScanner::default(), 0);
    for end in [ends[1], ends[2], ends[4]] {
        position += frames.scan(&stream[position..]);
        assert_eq!(position, end);
    }
}
