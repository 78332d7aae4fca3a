//! The Redis protocol. A command is an array of bulk strings, or a line of words.
//!
//! Replies are in RESP2 until the client asks for RESP3 with `HELLO 3`.

use std::io::{self, ErrorKind};

use bytes::{Bytes, BytesMut};
use tokio_util::codec::{Decoder, Encoder};

/// The longest line, as in Redis.
const MAX_LINE: usize = 64 * 1024;

/// What `HELLO` says of the server, beside the protocol's version.
const SERVER: [[&str; 2]; 4] = [
    ["server", "kv"],
    ["version", env!("CARGO_PKG_VERSION")],
    ["mode", "standalone"],
    ["role", "master"],
];

#[derive(Clone, Copy)]
pub(crate) struct Resp {
    max_frame: usize,
    version: Version,
    /// In an array that has yet to arrive whole: where the next string starts, and how many follow.
    partial: Option<(usize, usize)>,
}

#[derive(Clone, Copy)]
pub(crate) enum Version {
    Resp2 = 2,
    Resp3 = 3,
}

/// A whole, valid frame.
pub(crate) struct Command(BytesMut);

pub(crate) enum Reply {
    /// An empty command gets no answer.
    Nothing,
    Status(&'static str),
    Error(String),
    Integer(i64),
    Bulk(Option<Bytes>),
    /// Describes the server. With a version, this reply and all later ones use that version.
    Hello(Option<Version>),
    /// The last reply of a connection.
    Goodbye,
}

impl Resp {
    pub(crate) fn new(max_frame: usize) -> Self {
        Self {
            max_frame,
            version: Version::Resp2,
            partial: None,
        }
    }
}

impl Command {
    pub(crate) fn words(&self) -> Vec<&[u8]> {
        let Ok(Some((count, mut at))) = length(&self.0, 0, b'*') else {
            let words = self.0[..].split(u8::is_ascii_whitespace);
            return words.filter(|word| !word.is_empty()).collect();
        };
        let mut words = Vec::with_capacity(count);
        while let Ok(Some((size, start))) = length(&self.0, at, b'$') {
            words.push(&self.0[start..start + size]);
            at = start + size + 2;
        }
        words
    }
}

impl Decoder for Resp {
    type Item = Command;
    type Error = io::Error;

    fn decode(&mut self, input: &mut BytesMut) -> io::Result<Option<Command>> {
        // A web page can make a browser post commands to a port on its own machine.
        if input.starts_with(b"POST ") || input.starts_with(b"Host:") {
            return Err(invalid("this port does not speak HTTP"));
        }
        if input.first() != Some(&b'*') {
            return Ok(line(input)?.map(|end| Command(input.split_to(end))));
        }
        if self.partial.is_none() {
            self.partial = length(input, 0, b'*')?.map(|(count, at)| (at, count));
        }
        while let Some((at, left)) = self.partial {
            if left == 0 {
                self.partial = None;
                return Ok(Some(Command(input.split_to(at))));
            }
            let Some((size, start)) = length(input, at, b'$')? else {
                break;
            };
            // Each string that is still to come takes six bytes at least.
            let end = start + size + 2;
            if end + 6 * (left - 1) > self.max_frame {
                return Err(invalid("the command exceeds BOSUN_MAX_BODY"));
            }
            match input.get(end - 2..end) {
                Some(b"\r\n") => self.partial = Some((end, left - 1)),
                Some(_) => return Err(invalid("a string is longer than its length")),
                None => break,
            }
        }
        Ok(None)
    }
}

/// The length of the first line, with its ending, once that has arrived.
fn line(input: &[u8]) -> io::Result<Option<usize>> {
    match input.iter().take(MAX_LINE).position(|&byte| byte == b'\n') {
        None if input.len() >= MAX_LINE => Err(invalid("a line is too long")),
        end => Ok(end.map(|end| end + 1)),
    }
}

/// The number in a line such as `$5` that starts at `at`, and where that line ends.
fn length(input: &[u8], at: usize, marker: u8) -> io::Result<Option<(usize, usize)>> {
    let mut number = 0;
    for (index, &byte) in input[at..].iter().enumerate() {
        match (index, byte) {
            (0, _) if byte == marker => {}
            (1..=10, b'0'..=b'9') => number = number * 10 + usize::from(byte - b'0'),
            (2.., b'\r') => match input.get(at + index + 1) {
                Some(b'\n') => return Ok(Some((number, at + index + 2))),
                Some(_) => return Err(invalid("a length must end in CRLF")),
                None => break,
            },
            _ => return Err(invalid("expected `*` or `$`, and a length")),
        }
    }
    Ok(None)
}

fn invalid(why: &'static str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, why)
}

impl Encoder<Reply> for Resp {
    type Error = io::Error;

    fn encode(&mut self, reply: Reply, output: &mut BytesMut) -> io::Result<()> {
        let mut digits = itoa::Buffer::new();
        let mut put = |marker: &str, text: &[u8]| {
            output.reserve(text.len() + 3);
            for part in [marker.as_bytes(), text, b"\r\n"] {
                output.extend_from_slice(part);
            }
        };
        match reply {
            Reply::Nothing => {}
            Reply::Status(text) => put("+", text.as_bytes()),
            Reply::Error(text) => put("-", text.as_bytes()),
            Reply::Integer(number) => put(":", digits.format(number).as_bytes()),
            Reply::Goodbye => put("+", b"OK"),
            Reply::Hello(version) => {
                self.version = version.unwrap_or(self.version);
                // RESP2 has no maps, so there the keys and values alternate in an array.
                match self.version {
                    Version::Resp2 => put("*", digits.format(2 * (SERVER.len() + 1)).as_bytes()),
                    Version::Resp3 => put("%", digits.format(SERVER.len() + 1).as_bytes()),
                }
                for text in SERVER.as_flattened().iter().chain(&["proto"]) {
                    put("$", digits.format(text.len()).as_bytes());
                    put("", text.as_bytes());
                }
                put(":", digits.format(self.version as u8).as_bytes());
            }
            Reply::Bulk(None) => match self.version {
                Version::Resp2 => put("$", b"-1"),
                Version::Resp3 => put("_", b""),
            },
            Reply::Bulk(Some(value)) => {
                put("$", digits.format(value.len()).as_bytes());
                put("", &value);
            }
        }
        Ok(())
    }
}
