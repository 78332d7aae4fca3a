//! The PROXY protocol's header, with which a TCP load balancer names the real client.

use std::io;
use std::net::SocketAddr;

use proxy_header::{Error, ParseConfig, ProxyHeader};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

/// Reads a header of version 1 or 2, and not a byte more.
///
/// Returns the client's address, or `None` if the load balancer connected on its own behalf, as in
/// a health check.
pub(super) async fn read_client(stream: &mut TcpStream) -> io::Result<Option<SocketAddr>> {
    // The parser refuses a header longer than the protocol allows, which is 64 KiB.
    let mut header = Vec::new();
    let mut chunk = vec![0; 256];
    loop {
        let count = stream.peek(&mut chunk).await?;
        if count == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let consumed = header.len();
        header.extend_from_slice(&chunk[..count]);
        let parsed = parse(&header)?;
        let end = parsed.map_or(header.len(), |(_, length)| length);
        stream.read_exact(&mut chunk[..end - consumed]).await?;
        if let Some((client, _)) = parsed {
            return Ok(client);
        }
    }
}

/// The client's address and the header's length, or `None` if the header is incomplete.
fn parse(bytes: &[u8]) -> io::Result<Option<(Option<SocketAddr>, usize)>> {
    let config = ParseConfig {
        include_tlvs: false,
        ..ParseConfig::default()
    };
    match ProxyHeader::parse(bytes, config) {
        Ok((header, length)) => {
            let client = header.proxied_address().map(|addresses| {
                let source = addresses.source;
                SocketAddr::new(source.ip().to_canonical(), source.port())
            });
            Ok(Some((client, length)))
        }
        Err(Error::BufferTooShort) => Ok(None),
        Err(error) => Err(io::Error::new(io::ErrorKind::InvalidData, error)),
    }
}

#[cfg(test)]
mod tests;
