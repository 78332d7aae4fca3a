//! The load generator: each connection sends a request, reads the whole response, and repeats.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::BoxError;
use bosun_context::error::{Error, Result};
use bosun_engine::os::clock;
use bytes::Bytes;
use http::header::{CONTENT_TYPE, HOST, TE};
use http::{HeaderMap, HeaderValue, Request, Response, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use super::counts::Counts;
use super::options::{RequestOptions, RequestPayload};

const FIRST_ANSWER: Duration = Duration::from_secs(30);

/// The user's requests, ready to send.
pub(super) struct Workload {
    requests: Vec<Request<Full<Bytes>>>,
    is_grpc: bool,
}

/// Sends requests until it is dropped.
pub(super) struct LoadGenerator {
    /// One for each connection, so that they do not contend.
    all_counts: Vec<Arc<Mutex<Counts>>>,
    _callers: JoinSet<()>,
}

impl LoadGenerator {
    /// What has ended since this was last called.
    pub(super) fn take(&self) -> Counts {
        let mut sum = Counts::default();
        for counts in &self.all_counts {
            sum.add(&std::mem::take(&mut counts.lock()));
        }
        sum
    }
}

impl Workload {
    /// May ask the service at `address` for a gRPC method's message type.
    #[cfg_attr(not(feature = "tune"), expect(unused_variables))]
    pub(super) async fn prepare(named: &RequestOptions, address: SocketAddr) -> Result<Self> {
        let (body, is_grpc) = match &named.payload {
            RequestPayload::Http(body) => (body.clone(), false),
            RequestPayload::Protobuf(message) => (frame(message)?, true),
            #[cfg(not(feature = "tune"))]
            RequestPayload::Json(_) => {
                return Err(Error::internal(
                    "--message needs the `tune` feature of bosun-runtime",
                ));
            }
            #[cfg(feature = "tune")]
            RequestPayload::Json(json) => (
                frame(&super::reflection::encode(address, named.paths[0].path(), json).await?)?,
                true,
            ),
        };
        let mut headers = named.headers.clone();
        let mut uri = Uri::builder();
        if is_grpc {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
            headers.insert(TE, HeaderValue::from_static("trailers"));
            uri = uri.scheme("http").authority("localhost");
        } else {
            headers
                .entry(HOST)
                .or_insert(HeaderValue::from_static("localhost"));
        }
        let origin = uri.path_and_query("/").build()?;
        let requests = named.paths.iter().map(|path| {
            let mut uri = origin.clone().into_parts();
            uri.path_and_query = Some(path.clone());
            let mut request = Request::builder()
                .method(&named.method)
                .uri(uri)
                .body(Full::new(body.clone()))?;
            request.headers_mut().clone_from(&headers);
            Ok(request)
        });
        Ok(Self {
            requests: requests.collect::<Result<_>>()?,
            is_grpc,
        })
    }

    /// Sends each request once, so that a mistake in one costs a moment and not the whole run.
    pub(super) async fn try_once(&self, address: SocketAddr) -> Result<()> {
        for request in &self.requests {
            let outcome =
                tokio::time::timeout(FIRST_ANSWER, self.call(&mut None, address, request)).await;
            if let Err(cause) = outcome.unwrap_or_else(|_| Err("no end after 30 s".into())) {
                let path = request.uri().path();
                return Err(Error::internal(format!(
                    "{path} failed on a first try ({cause}); name a request that succeeds and ends"
                )));
            }
        }
        Ok(())
    }

    pub(super) fn apply(
        self: &Arc<Self>,
        address: SocketAddr,
        connections: usize,
    ) -> LoadGenerator {
        let all_counts: Vec<Arc<Mutex<Counts>>> =
            (0..connections).map(|_| Arc::default()).collect();
        let callers = all_counts
            .iter()
            .cloned()
            .enumerate()
            .map(|(index, counts)| {
                let workload = self.clone();
                async move {
                    let mut connection = None;
                    for request in workload.requests.iter().cycle().skip(index) {
                        let sent = clock::instant();
                        match workload.call(&mut connection, address, request).await {
                            Ok(()) => counts.lock().succeed(clock::instant() - sent),
                            Err(cause) => counts.lock().fail(cause.to_string()),
                        }
                    }
                }
            });
        LoadGenerator {
            _callers: callers.collect(),
            all_counts,
        }
    }

    /// Succeeds on a complete response with a 2xx or 3xx status, and gRPC's `OK`.
    async fn call(
        &self,
        kept: &mut Option<RequestSender>,
        address: SocketAddr,
        request: &Request<Full<Bytes>>,
    ) -> Result<(), BoxError> {
        // A server may retire a connection between requests, which is no error.
        if let Some(connection) = kept
            && connection.ready().await.is_err()
        {
            *kept = None;
        }
        let connection = match kept {
            Some(connection) => connection,
            None => kept.insert(RequestSender::open(address, self.is_grpc).await?),
        };
        let (head, mut body) = connection.send(request.clone()).await?.into_parts();
        let mut last_headers = head.headers;
        while let Some(frame) = body.frame().await {
            if let Ok(trailers) = frame?.into_trailers() {
                last_headers = trailers;
            }
        }
        if head.status.as_u16() >= 400 {
            return Err(head.status.to_string().into());
        }
        if !self.is_grpc {
            return Ok(());
        }
        check_status(&last_headers)
    }
}

#[cfg(feature = "grpc")]
fn check_status(headers: &HeaderMap) -> Result<(), BoxError> {
    use bosun_context::trace::conventions::code_name;
    match tonic::Status::from_header_map(headers).ok_or("no gRPC status")? {
        status if status.code() == tonic::Code::Ok => Ok(()),
        status => Err(format!(
            "{} {:?}",
            code_name(bosun_engine::stats::Code::of(status.code())),
            status.message()
        )
        .into()),
    }
}

#[cfg(not(feature = "grpc"))]
fn check_status(_: &HeaderMap) -> Result<(), BoxError> {
    Err("this service was built without gRPC".into())
}

/// An uncompressed message as gRPC sends it.
fn frame(message: &[u8]) -> Result<Bytes> {
    Ok([
        &[0],
        &u32::try_from(message.len())?.to_be_bytes()[..],
        message,
    ]
    .concat()
    .into())
}

enum RequestSender {
    Http1(http1::SendRequest<Full<Bytes>>),
    Http2(http2::SendRequest<Full<Bytes>>),
}

impl RequestSender {
    async fn open(address: SocketAddr, is_http2: bool) -> Result<Self, BoxError> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let io = TokioIo::new(socket);
        Ok(if is_http2 {
            let (sender, driver) = http2::handshake(TokioExecutor::new(), io).await?;
            tokio::spawn(driver);
            Self::Http2(sender)
        } else {
            let (sender, driver) = http1::handshake(io).await?;
            tokio::spawn(driver);
            Self::Http1(sender)
        })
    }

    async fn ready(&mut self) -> hyper::Result<()> {
        match self {
            Self::Http1(sender) => sender.ready().await,
            Self::Http2(sender) => sender.ready().await,
        }
    }

    async fn send(&mut self, request: Request<Full<Bytes>>) -> hyper::Result<Response<Incoming>> {
        match self {
            Self::Http1(sender) => sender.send_request(request).await,
            Self::Http2(sender) => sender.send_request(request).await,
        }
    }
}
