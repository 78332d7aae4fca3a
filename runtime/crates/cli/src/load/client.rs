//! Single HTTP connections, on which nothing retries unseen.

use anyhow::{Context, Result};
use bytes::Bytes;
use h2::client::ResponseFuture;
use http::{HeaderMap, Request};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

/// An HTTP/1.1 connection.
pub type Http1 = hyper::client::conn::http1::SendRequest<Full<Bytes>>;
/// An HTTP/2 connection.
pub type Http2 = h2::client::SendRequest<Bytes>;

/// A response that has been read to its end.
pub struct Reply {
    /// The HTTP status.
    pub status: u16,
    /// The headers, and over HTTP/2 the trailers.
    pub headers: HeaderMap,
    /// As much of the body as the reader was asked to keep.
    pub body: Bytes,
}

impl Reply {
    /// The gRPC status code.
    pub fn code(&self) -> Result<u16> {
        let code = self.headers.get("grpc-status").context("no grpc-status")?;
        Ok(code.to_str()?.parse()?)
    }
}

/// Connects without delaying small writes.
pub async fn tcp(address: &str) -> Result<TcpStream> {
    let socket = TcpStream::connect(address).await?;
    socket.set_nodelay(true)?;
    Ok(socket)
}

/// Connects over HTTP/1.1.
pub async fn http1(address: &str) -> Result<Http1> {
    let io = TokioIo::new(tcp(address).await?);
    let (sender, connection) = hyper::client::conn::http1::handshake(io).await?;
    tokio::spawn(connection);
    Ok(sender)
}

/// Connects over HTTP/2, with a flow-control window of `stream_window` bytes for each stream.
///
/// The connection's window is so large that streams which are not read hold up no others.
pub async fn http2(address: &str, stream_window: u32) -> Result<Http2> {
    let mut builder = h2::client::Builder::new();
    builder.initial_connection_window_size(1 << 30);
    builder.initial_window_size(stream_window);
    let (sender, connection) = builder.handshake(tcp(address).await?).await?;
    tokio::spawn(connection);
    Ok(sender)
}

/// Sends a request over HTTP/1.1 and reads the response, keeping `keep` bytes of its body.
pub async fn exchange(
    connection: &mut Http1,
    request: Request<Bytes>,
    keep: usize,
) -> Result<Reply> {
    connection.ready().await?;
    let response = connection.send_request(request.map(Full::new)).await?;
    let (head, mut frames) = response.into_parts();
    let mut body = Vec::new();
    while let Some(frame) = frames.frame().await.transpose()? {
        append(&mut body, &frame.into_data().unwrap_or_default(), keep);
    }
    Ok(Reply {
        status: head.status.as_u16(),
        headers: head.headers,
        body: body.into(),
    })
}

/// Reads an HTTP/2 response, keeping `keep` bytes of its body.
pub async fn read(response: ResponseFuture, keep: usize) -> Result<Reply> {
    let (mut head, mut stream) = response.await?.into_parts();
    let mut body = Vec::new();
    while let Some(chunk) = stream.data().await.transpose()? {
        stream.flow_control().release_capacity(chunk.len())?;
        append(&mut body, &chunk, keep);
    }
    let trailers = stream.trailers().await?;
    head.headers.extend(trailers.unwrap_or_default());
    Ok(Reply {
        status: head.status.as_u16(),
        headers: head.headers,
        body: body.into(),
    })
}

/// An uncompressed message of less than 4 GiB, with gRPC's prefix.
pub fn grpc_frame(message: &[u8]) -> Bytes {
    let length = u32::try_from(message.len()).expect("a gRPC message is under 4 GiB");
    [&[0], &length.to_be_bytes()[..], message].concat().into()
}

fn append(body: &mut Vec<u8>, chunk: &[u8], limit: usize) {
    body.extend_from_slice(&chunk[..chunk.len().min(limit - body.len())]);
}
