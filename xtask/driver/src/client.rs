//! Single connections, on which nothing can retry unseen.

use anyhow::{Context, Result};
use bytes::{BufMut, Bytes};
use h2::client::ResponseFuture;
use http::{HeaderMap, Request};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use prost::Message;
use tokio::net::TcpStream;

/// An HTTP/1.1 connection.
pub type Http1 = hyper::client::conn::http1::SendRequest<Full<Bytes>>;
/// An HTTP/2 connection.
pub type Http2 = h2::client::SendRequest<Bytes>;

/// `lab`'s message. The generated service's request has the first field too.
#[derive(Message)]
pub struct Text {
    /// Any text.
    #[prost(string, tag = "1")]
    pub text: String,
    /// How long the call is to take.
    #[prost(uint32, tag = "2")]
    pub ms: u32,
}

impl Text {
    /// The message with gRPC's prefix.
    pub fn framed(text: impl Into<String>, ms: u32) -> Bytes {
        let text = text.into();
        let message = Self { text, ms }.encode_to_vec();
        let mut frame = vec![0];
        frame.put_u32(message.len() as u32);
        frame.extend(message);
        frame.into()
    }
}

/// A whole response.
pub struct Reply {
    /// The HTTP status.
    pub status: u16,
    /// With the trailers.
    pub headers: HeaderMap,
    /// The body.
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

/// Sends a `GET`, or a `POST` if there is a body, and reads the response.
pub async fn request(connection: &mut Http1, path: &str, body: Bytes) -> Result<Reply> {
    let method = if body.is_empty() { "GET" } else { "POST" };
    let request = Request::builder().method(method).uri(path);
    let request = request.header("host", "service").body(Full::new(body))?;
    connection.ready().await?;
    let (head, body) = connection.send_request(request).await?.into_parts();
    Ok(Reply {
        status: head.status.as_u16(),
        headers: head.headers,
        body: body.collect().await?.to_bytes(),
    })
}

/// Connects over HTTP/2. Streams that are not read leave the connection's window to the others.
pub async fn http2(address: &str) -> Result<Http2> {
    let mut builder = h2::client::Builder::new();
    builder.initial_connection_window_size(1 << 30);
    let (sender, connection) = builder.handshake(tcp(address).await?).await?;
    tokio::spawn(connection);
    Ok(sender)
}

/// The head of an HTTP/2 request.
pub fn head(method: &str, path: &str) -> Request<()> {
    let head = Request::builder().method(method);
    let head = head.uri(format!("http://service{path}")).body(());
    head.expect("the caller's method and path are valid")
}

/// The head of a gRPC call.
pub fn call(path: &str) -> Request<()> {
    let mut head = head("POST", path);
    for (name, value) in [("content-type", "application/grpc"), ("te", "trailers")] {
        let value = http::HeaderValue::from_static(value);
        head.headers_mut().insert(name, value);
    }
    head
}

/// Reads an HTTP/2 response.
pub async fn reply(response: ResponseFuture) -> Result<Reply> {
    let (mut head, mut stream) = response.await?.into_parts();
    let mut body = Vec::new();
    while let Some(chunk) = stream.data().await.transpose()? {
        stream.flow_control().release_capacity(chunk.len())?;
        body.extend_from_slice(&chunk);
    }
    head.headers
        .extend(stream.trailers().await?.unwrap_or_default());
    Ok(Reply {
        status: head.status.as_u16(),
        headers: head.headers,
        body: body.into(),
    })
}
