//! Gets a page of an admin port. It stands in for curl in an image that has only the service.

use std::time::Duration;

use bosun_context::error::{Error, Result};
use bytes::Bytes;
use http::header::HOST;
use http::{Request, StatusCode, Uri};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_BODY: usize = 16 << 20;

pub(crate) async fn probe(url: &str) -> Result<(StatusCode, String)> {
    let answer = tokio::time::timeout(TIMEOUT, exchange(url)).await;
    answer.map_err(|_| Error::internal(format!("no answer in {TIMEOUT:?}")))?
}

async fn exchange(url: &str) -> Result<(StatusCode, String)> {
    let url = url.trim().parse::<Uri>().unwrap_or_default();
    let Some(authority) = url.authority().filter(|_| url.scheme_str() == Some("http")) else {
        return Err(Error::internal(
            "give a URL such as http://localhost:9090/readyz",
        ));
    };
    let address = format!("{}:{}", authority.host(), url.port_u16().unwrap_or(80));
    let socket = TcpStream::connect(&address).await;
    let socket = socket.map_err(|error| format!("cannot connect to {address}: {error}"))?;
    let (mut sender, driver) = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
    tokio::spawn(driver);
    let path = url.path_and_query().map_or("/", |path| path.as_str());
    let request = Request::get(path).header(HOST, address);
    let response = sender.send_request(request.body(Empty::<Bytes>::new())?);
    let (head, body) = response.await?.into_parts();
    let body = Limited::new(body, MAX_BODY).collect().await?.to_bytes();
    Ok((head.status, String::from_utf8_lossy(&body).into_owned()))
}
