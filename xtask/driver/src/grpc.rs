//! Calls the generated service's `Greet` straight over HTTP/2, where nothing can retry unseen.

use anyhow::{Context, Result, ensure};
use bytes::{BufMut, Bytes};
use h2::client::{ResponseFuture, SendRequest};
use prost::Message;
use serde_json::Value;
use tokio::net::TcpStream;

/// The request's name and the response's message are both field 1.
#[derive(Message)]
struct Text {
    #[prost(string, tag = "1")]
    text: String,
}

pub(crate) async fn greet_once(address: String) -> Result<Value> {
    let mut connection = connect(&address).await?;
    Ok(reply(send(&mut connection, &address)?).await?.into())
}

pub(crate) async fn connect(address: &str) -> Result<SendRequest<Bytes>> {
    let socket = TcpStream::connect(address).await?;
    socket.set_nodelay(true)?;
    let (sender, connection) = h2::client::handshake(socket).await?;
    tokio::spawn(connection);
    Ok(sender)
}

/// Asks to greet Ada. This fails only on a connection that has ended or been told to go away.
pub(crate) fn send(
    connection: &mut SendRequest<Bytes>,
    address: &str,
) -> Result<ResponseFuture, h2::Error> {
    let head = http::Request::post(format!("http://{address}/orders.v1.Greeter/Greet"))
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .body(())
        .expect("the address was good enough to connect to");
    let message = Text { text: "Ada".into() }.encode_to_vec();
    let mut frame = vec![0];
    frame.put_u32(message.len() as u32);
    frame.extend(message);
    let (response, mut body) = connection.send_request(head, false)?;
    body.send_data(frame.into(), true)?;
    Ok(response)
}

pub(crate) async fn reply(response: ResponseFuture) -> Result<String> {
    let (head, mut body) = response.await?.into_parts();
    let mut frame = Vec::new();
    while let Some(chunk) = body.data().await {
        let chunk = chunk?;
        body.flow_control().release_capacity(chunk.len())?;
        frame.extend(chunk);
    }
    let trailers = body.trailers().await?.unwrap_or(head.headers);
    let status = trailers.get("grpc-status").context("no grpc-status")?;
    ensure!(status == "0", "grpc-status {status:?}");
    Ok(Text::decode(frame.get(5..).context("no message")?)?.text)
}
