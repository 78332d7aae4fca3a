//! Turns the requests that the user named into a workload.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use http::header::{CONTENT_TYPE, HOST, TE};
use http::{HeaderValue, Request, StatusCode};

use super::options::{RequestOptions, RequestPayload};
use super::reflection;
use crate::load::client::{Reply, grpc_frame};
use crate::load::{Protocol, Workload};

const WAIT_LIMIT: Duration = Duration::from_secs(30);

/// Sends each request once to the service at `address`, so that a mistake costs a moment and not
/// the whole run. For `--message`, it first asks the service for the message's type.
pub(super) async fn prepare(named: &RequestOptions, address: &str) -> Result<Workload> {
    let (body, is_grpc) = match &named.payload {
        RequestPayload::Http(body) => (body.clone(), false),
        RequestPayload::Protobuf(message) => (grpc_frame(message), true),
        RequestPayload::Json(json) => {
            let message = reflection::encode(address, named.paths[0].path(), json).await?;
            (grpc_frame(&message), true)
        }
    };
    let mut headers = named.headers.clone();
    let (origin, protocol) = if is_grpc {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
        headers.insert(TE, HeaderValue::from_static("trailers"));
        ("http://localhost", Protocol::Http2 { streams: 1 })
    } else {
        let host = HeaderValue::from_static("localhost");
        headers.entry(HOST).or_insert(host);
        ("", Protocol::Http1)
    };
    let requests = named.paths.iter().map(|path| {
        let request = Request::builder().method(&named.method);
        let mut request = request.uri(format!("{origin}{path}")).body(body.clone())?;
        request.headers_mut().clone_from(&headers);
        Ok(request)
    });
    let workload = Workload {
        requests: requests.collect::<Result<_>>()?,
        protocol,
        pause: Duration::ZERO,
        wait_limit: WAIT_LIMIT,
        check: if is_grpc { check_grpc } else { check_http },
    };
    for request in &workload.requests {
        if let Err(cause) = workload.send_once(address, request).await {
            let path = request.uri().path();
            bail!(
                "{path} failed on a first try ({cause:#}); name a request that succeeds and ends"
            );
        }
    }
    Ok(workload)
}

fn check_http(reply: &Reply) -> Result<()> {
    ensure!(reply.status < 400, StatusCode::from_u16(reply.status)?);
    Ok(())
}

fn check_grpc(reply: &Reply) -> Result<()> {
    check_http(reply)?;
    let status = tonic::Status::from_header_map(&reply.headers).context("no gRPC status")?;
    let (code, message) = (status.code(), status.message());
    ensure!(code == tonic::Code::Ok, "{} {message:?}", code_name(code));
    Ok(())
}

/// The code as gRPC's documentation spells it, such as `NOT_FOUND`.
fn code_name(code: tonic::Code) -> String {
    let mut name = String::new();
    for letter in format!("{code:?}").chars() {
        if letter.is_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_uppercase());
    }
    name
}
