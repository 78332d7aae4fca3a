//! Makes sqlx's prepared statements safe behind a pooler in transaction mode.
//!
//! sqlx prepares a statement in one round trip and binds it in a later one. In between, a pooler
//! may change the server connection, where that name is unknown or is another client's statement.
//! So here every statement is the unnamed one, and is parsed again with each `Bind`.
//!
//! A statement that is parsed again may have other columns than those that sqlx remembers, and the
//! server cannot know to object. So each portal is described as well. sqlx decodes the rows by that
//! `RowDescription` and ignores the extra `ParseComplete`, so what the server sends needs no change.

use std::collections::HashMap;
use std::io;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

/// By name, the rest of each `Parse`. sqlx closes those beyond its cache's capacity.
#[derive(Default)]
pub(super) struct Statements(HashMap<Vec<u8>, Vec<u8>>);

impl Statements {
    /// Passes the client's messages on until it leaves.
    pub(super) async fn relay(
        mut self,
        mut client: BufReader<impl AsyncRead + Unpin>,
        mut server: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        while !client.fill_buf().await?.is_empty() {
            let (tag, length) = (client.read_u8().await?, client.read_u32().await?);
            let length = length.checked_sub(4).ok_or(io::ErrorKind::InvalidData)?;
            let mut body = vec![0; length as usize];
            client.read_exact(&mut body).await?;
            let rewritten = self.rewrite(tag, &body);
            let message = rewritten.unwrap_or_else(|| frame(tag, &[&body]));
            server.write_all(&message).await?;
            if client.buffer().is_empty() {
                server.flush().await?;
            }
        }
        Ok(())
    }

    /// What to send in place of a message, if that differs.
    fn rewrite(&mut self, tag: u8, body: &[u8]) -> Option<Vec<u8>> {
        match (tag, body) {
            (b'P', _) => {
                let (name, statement) = split_name(body)?;
                self.0.insert(name.to_vec(), statement.to_vec());
                Some(frame(b'P', &[b"\0", statement]))
            }
            // sqlx describes a statement in the same round trip as it parses it.
            (b'D', [b'S', ..]) => Some(frame(b'D', &[b"S\0"])),
            (b'B', _) => {
                let (portal, rest) = split_name(body)?;
                let (name, parameters) = split_name(rest)?;
                let mut messages = frame(b'P', &[b"\0", self.0.get(name)?]);
                messages.extend(frame(b'B', &[portal, b"\0\0", parameters]));
                messages.extend(frame(b'D', &[b"P", portal, b"\0"]));
                Some(messages)
            }
            (b'C', [b'S', name @ ..]) => {
                self.0.remove(split_name(name)?.0);
                Some(frame(b'C', &[b"S\0"]))
            }
            _ => None,
        }
    }
}

fn split_name(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = bytes.iter().position(|&byte| byte == 0)?;
    Some((&bytes[..end], &bytes[end + 1..]))
}

/// A message of PostgreSQL's protocol.
pub(super) fn frame(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let length = 4 + parts.iter().map(|part| part.len()).sum::<usize>();
    let mut message = Vec::with_capacity(1 + length);
    message.push(tag);
    message.extend((length as u32).to_be_bytes());
    (parts.iter()).for_each(|part| message.extend_from_slice(part));
    message
}

#[cfg(test)]
mod tests;
