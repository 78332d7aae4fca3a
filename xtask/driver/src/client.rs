//! Single connections, on which nothing can retry unseen.

use anyhow::Result;
use bosun_cli::load::client;
pub use bosun_cli::load::client::{Http1, Http2, Reply, http1, tcp};
use bytes::Bytes;
use h2::client::ResponseFuture;
use http::Request;
use prost::Message;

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
        client::grpc_frame(&Self { text, ms }.encode_to_vec())
    }
}

/// Sends a `GET`, or a `POST` if there is a body, and reads the response.
pub async fn request(connection: &mut Http1, path: &str, body: Bytes) -> Result<Reply> {
    let method = if body.is_empty() { "GET" } else { "POST" };
    let request = Request::builder().method(method).uri(path);
    let request = request.header("host", "service").body(body)?;
    client::exchange(connection, request, usize::MAX).await
}

/// Connects over HTTP/2, with the protocol's default window for each stream.
pub async fn http2(address: &str) -> Result<Http2> {
    client::http2(address, 65_535).await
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
    client::read(response, usize::MAX).await
}
