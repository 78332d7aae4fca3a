//! Calls the generated service's `Greet`.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use e2e_driver::client::{self, Reply, Text};
use http::Request;
use prost::Message;
use serde_json::Value;

pub(crate) async fn greet_once(address: String) -> Result<Value> {
    let (head, message) = request().into_parts();
    let mut connection = client::http2(&address).await?;
    let (response, mut body) = connection.send_request(Request::from_parts(head, ()), false)?;
    body.send_data(message, true)?;
    Ok(greeting(&client::reply(response).await?)?.into())
}

/// Asks to greet Ada.
pub(crate) fn request() -> Request<Bytes> {
    client::call("/orders.v1.Greeter/Greet").map(|()| Text::framed("Ada", 0))
}

pub(crate) fn greeting(reply: &Reply) -> Result<String> {
    ensure!(reply.code()? == 0, "grpc-status {}", reply.code()?);
    // A bare string is decoded from field 1, which is the greeting.
    Ok(String::decode(reply.body.get(5..).context("no message")?)?)
}
