//! Follows the boundaries of gRPC's length-prefixed messages.

pub const PREFIX: usize = 5;

#[derive(Clone, Copy, Debug, Default)]
pub struct Deframer {
    prefix: [u8; PREFIX],
    /// How much of the current message has been seen, with its prefix.
    seen: usize,
}

impl Deframer {
    /// Takes bytes up to the end of the current prefix or message, and says how many.
    pub fn advance(&mut self, bytes: &[u8]) -> usize {
        if self.is_complete() {
            self.seen = 0;
        }
        let count = (self.size().unwrap_or(PREFIX) - self.seen).min(bytes.len());
        if self.seen < PREFIX {
            self.prefix[self.seen..][..count].copy_from_slice(&bytes[..count]);
        }
        self.seen += count;
        count
    }

    /// The current message's size with its prefix, once that is known.
    pub fn size(&self) -> Option<usize> {
        let [_, length @ ..] = self.prefix;
        (self.seen >= PREFIX).then(|| PREFIX.saturating_add(u32::from_be_bytes(length) as usize))
    }

    pub fn seen(&self) -> usize {
        self.seen
    }

    pub fn is_complete(&self) -> bool {
        self.size() == Some(self.seen)
    }

    pub fn is_mid_message(&self) -> bool {
        self.seen > 0 && !self.is_complete()
    }

    pub fn prefix(&self) -> &[u8] {
        &self.prefix
    }

    pub fn is_compressed(&self) -> bool {
        self.prefix[0] == 1
    }
}

#[cfg(test)]
mod tests;
