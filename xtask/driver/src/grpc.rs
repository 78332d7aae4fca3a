//! Calls the generated service's `Greet`.

use anyhow::{Context, Result, ensure};
use e2e_driver::client::{self, Http2, Text};
use h2::client::ResponseFuture;
use prost::Message;
use serde_json::Value;

pub(crate) async fn greet_once(address: String) -> Result<Value> {
    let mut connection = client::http2(&address).await?;
    Ok(reply(send(&mut connection)?).await?.into())
}

/// Asks to greet Ada. This fails only on a connection that has ended or been told to go away.
pub(crate) fn send(connection: &mut Http2) -> Result<ResponseFuture, h2::Error> {
    let head = client::call("/orders.v1.Greeter/Greet");
    let (response, mut body) = connection.send_request(head, false)?;
    body.send_data(Text::framed("Ada", 0), true)?;
    Ok(response)
}

pub(crate) async fn reply(response: ResponseFuture) -> Result<String> {
    let reply = client::reply(response).await?;
    ensure!(reply.code()? == 0, "grpc-status {}", reply.code()?);
    // A bare string is decoded from field 1, which is the greeting.
    Ok(String::decode(reply.body.get(5..).context("no message")?)?)
}
