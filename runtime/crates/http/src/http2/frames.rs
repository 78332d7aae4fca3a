//! Follows the boundaries of HTTP/2 frames, to know when a client is in the middle of its headers.
//! The h2 crate does not tell, and has no timeout for it.

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// A GOAWAY that refuses no stream: it has the highest stream id, and no error.
pub(super) const GOAWAY: &[u8] = &[
    0, 0, 8, 7, 0, 0, 0, 0, 0, 0x7f, 0xff, 0xff, 0xff, 0, 0, 0, 0,
];

/// Whether a connection that begins with these bytes speaks HTTP/2, once that is clear.
pub(crate) fn is_preface(bytes: &[u8]) -> Option<bool> {
    if bytes.starts_with(PREFACE) {
        Some(true)
    } else {
        (!PREFACE.starts_with(bytes)).then_some(false)
    }
}

pub(super) struct Frames {
    header: [u8; 9],
    header_len: usize,
    /// What is left of the current payload, or of the preface.
    skip: usize,
    /// The client is in a header block, or in the preface and first frame that open the connection.
    in_block: bool,
    /// The block ends with the current payload.
    block_ends: bool,
    /// What the current block's frames have announced.
    block_bytes: usize,
}

/// What one call of `scan` found.
pub(super) struct Scanned {
    /// How many frames began.
    pub(super) frames: usize,
    /// False if the bytes only continue the same unfinished header block.
    pub(super) left_head: bool,
}

impl Default for Frames {
    fn default() -> Self {
        Self {
            header: [0; 9],
            header_len: 0,
            skip: PREFACE.len(),
            in_block: true,
            block_ends: false,
            block_bytes: 0,
        }
    }
}

impl Frames {
    /// Whether the client has begun headers that it has not finished. A frame whose own header is
    /// incomplete counts, since it may turn out to be a HEADERS frame.
    fn is_in_head(&self) -> bool {
        self.in_block || self.header_len > 0
    }

    /// The size so far of headers that are not finished, if there are any.
    pub(super) fn head_bytes(&self) -> Option<usize> {
        self.is_in_head().then_some(self.block_bytes)
    }

    /// Takes the next bytes.
    pub(super) fn scan(&mut self, mut bytes: &[u8]) -> Scanned {
        const HEADERS: u8 = 1;
        const CONTINUATION: u8 = 9;
        const END_HEADERS: u8 = 4;
        let (mut left_head, mut frames) = (!self.is_in_head(), 0);
        while !bytes.is_empty() {
            if self.skip > 0 {
                let count = self.skip.min(bytes.len());
                self.skip -= count;
                bytes = &bytes[count..];
            } else {
                let (part, rest) = bytes.split_at(bytes.len().min(9 - self.header_len));
                self.header[self.header_len..][..part.len()].copy_from_slice(part);
                self.header_len = (self.header_len + part.len()) % 9;
                bytes = rest;
                if self.header_len > 0 {
                    break;
                }
                let [a, b, c, kind, flags, ..] = self.header;
                let is_headers = matches!(kind, HEADERS | CONTINUATION);
                self.skip = u32::from_be_bytes([0, a, b, c]) as usize;
                self.in_block |= is_headers;
                self.block_bytes += self.skip;
                frames += 1;
                self.block_ends = !is_headers || flags & END_HEADERS != 0;
            }
            self.in_block &= !(self.skip == 0 && self.block_ends);
            left_head |= !self.is_in_head();
            if !self.in_block {
                self.block_bytes = 0;
            }
        }
        Scanned { frames, left_head }
    }
}

#[cfg(test)]
mod tests;
