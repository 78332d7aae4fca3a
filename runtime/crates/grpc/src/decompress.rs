//! Decompresses gRPC messages, so that every service accepts them without being told to.

use std::io::Read;

use bosun_context::grpc_headers;
use bosun_decoding::{Deframer, PREFIX};
use bytes::{Buf, Bytes};
use flate2::bufread::{GzDecoder, ZlibDecoder};
use http::HeaderMap;
use tonic::Status;

const ENCODING: &str = "grpc-encoding";

pub(super) struct Decompressor {
    is_gzip: bool,
    limit: usize,
    /// The compressed message so far, without its prefix.
    message: Vec<u8>,
    /// The message's decompressed size, once that is known.
    pub(super) size: Option<usize>,
}

impl Decompressor {
    /// Takes over the request's `grpc-encoding`, if it is one of those that Bosun knows.
    pub(super) fn take(headers: &mut HeaderMap, limit: usize) -> Option<Box<Self>> {
        let is_gzip = match grpc_headers::find(headers, ENCODING)?.as_bytes() {
            b"gzip" => true,
            b"deflate" => false,
            _ => return None,
        };
        headers.remove(ENCODING);
        Some(Box::new(Self {
            is_gzip,
            limit,
            message: Vec::new(),
            size: None,
        }))
    }

    /// Takes the next part of a message from `input`. Returns the part if the message is not
    /// compressed.
    pub(super) fn feed(
        &mut self,
        deframer: &mut Deframer,
        input: &mut Bytes,
    ) -> Result<Option<Bytes>, Status> {
        let count = deframer.advance(input);
        let is_prefix = deframer.seen() <= PREFIX;
        let part = input.copy_to_bytes(count);
        match deframer.size() {
            None => Ok(None),
            Some(_) if !deframer.is_compressed() && is_prefix => {
                Ok(Some(Bytes::copy_from_slice(deframer.prefix())))
            }
            Some(_) if !deframer.is_compressed() => Ok(Some(part)),
            // Data that does not compress grows a little.
            Some(size) if size > self.limit + self.limit / 64 + 64 => Err(self.too_large()),
            Some(_) => {
                if !is_prefix {
                    self.message.extend_from_slice(&part);
                }
                Ok(None)
            }
        }
    }

    /// The whole message, as it would have come uncompressed.
    pub(super) fn decompress(&mut self) -> Result<Bytes, Status> {
        let (mut output, most) = (vec![0; PREFIX], self.limit as u64 + 1);
        let read = match self.is_gzip {
            true => GzDecoder::new(&self.message[..])
                .take(most)
                .read_to_end(&mut output),
            false => ZlibDecoder::new(&self.message[..])
                .take(most)
                .read_to_end(&mut output),
        };
        let length =
            read.map_err(|e| Status::internal(format!("cannot decompress a message: {e}")))?;
        let length = u32::try_from(length).ok().filter(|_| length <= self.limit);
        output[1..PREFIX].copy_from_slice(&length.ok_or_else(|| self.too_large())?.to_be_bytes());
        self.size = Some(output.len());
        Ok(output.into())
    }

    pub(super) fn next_message(&mut self) {
        (self.message, self.size) = (Vec::new(), None);
    }

    fn too_large(&self) -> Status {
        let limit = self.limit;
        Status::resource_exhausted(format!(
            "a compressed message holds more than {limit} bytes"
        ))
    }
}
