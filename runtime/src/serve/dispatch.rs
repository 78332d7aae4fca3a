//! The start of a request: its context, its limits, and whether HTTP or gRPC gets it.

use std::cell::RefCell;
use std::convert::Infallible;
use std::sync::{Arc, OnceLock};

use axum::body::Body;
use axum::extract::{ConnectInfo, DefaultBodyLimit};
use http::{Method, Request, Response, Version};
use http_body::Body as _;
use hyper::body::Incoming;
use tonic::transport::server::TcpConnectInfo;

use super::answer::{Answer, Handler};
use super::connection::Connection;
use super::download::{Download, Unsent};
use super::exchange::{Exchange, Protocol};
use super::head::Head;
use super::health;
use super::routes::Routes;
use super::upload::Upload;
use crate::context::trace::Trace;
use crate::context::{RequestContext, RequestId, Route, grpc_headers};
use crate::error::Error;
use crate::net::PeerCertificates;
use crate::os::clock::Moment;

/// The hyper service of one connection.
pub(super) struct Dispatch {
    connection: Arc<Connection>,
    /// Calling a router takes `&mut`. A clone for each request would make reactors share a count.
    http: RefCell<Routes>,
    unsent: Unsent,
}

impl Dispatch {
    pub(super) fn new(connection: &Arc<Connection>, unsent: Unsent) -> Self {
        connection.stats().buffered.increment();
        Self {
            connection: Arc::clone(connection),
            http: RefCell::new(connection.server.http[connection.worker].clone()),
            unsent,
        }
    }

    #[inline]
    fn call_http(&self, mut request: Request<Incoming>, context: &Arc<RequestContext>) -> Handler {
        let connection = &self.connection;
        let extensions = request.extensions_mut();
        if extensions.is_empty() {
            *extensions = connection.server.roomy_extensions.clone();
        }
        extensions.insert(ConnectInfo(connection.peer));
        if let Some(chain) = connection.tls.as_ref().and_then(|tls| tls.peer_certs()) {
            extensions.insert(PeerCertificates(chain));
        }
        let request = if request.body().is_end_stream() {
            request.map(|_| Body::empty())
        } else {
            DefaultBodyLimit::max(connection.server.settings.max_body).apply(&mut request);
            Upload::of(request, connection, Some(context)).map(Body::new)
        };
        Handler::Http {
            future: self
                .http
                .borrow_mut()
                .call(request, context.route.get().is_some()),
        }
    }

    fn call_grpc(&self, mut request: Request<Incoming>) -> Handler {
        let connection = &self.connection;
        let extensions = request.extensions_mut();
        extensions.insert(TcpConnectInfo {
            local_addr: connection.local.get().copied(),
            remote_addr: Some(connection.peer),
        });
        if let Some(tls) = &connection.tls {
            extensions.insert((**tls).clone());
        }
        let request = Upload::of(request, connection, None).map(tonic::body::Body::new);
        Handler::Grpc {
            future: connection.server.grpc.call(request),
        }
    }
}

/// hyper drops its service together with its buffers.
impl Drop for Dispatch {
    fn drop(&mut self) {
        self.connection.stats().buffered.decrement();
    }
}

impl hyper::service::Service<Request<Incoming>> for Dispatch {
    type Response = Response<Download>;
    type Error = Infallible;
    type Future = Answer;

    #[inline]
    fn call(&self, request: Request<Incoming>) -> Answer {
        let (connection, server) = (&self.connection, &self.connection.server);
        let is_http1 = request.version() < Version::HTTP_2;
        if is_http1 {
            connection.head_due.set(Moment::NEVER);
        }
        let is_grpc = server.grpc.claims(&request);
        // A preflight goes to the gRPC layers, but is no call.
        let is_call = is_grpc && request.method() != Method::OPTIONS;
        let (protocol, timeout) = match is_call {
            true => (Protocol::Grpc, grpc_headers::timeout(request.headers())),
            false => (
                Protocol::Http(request.method().into()),
                Some(server.settings.request_timeout),
            ),
        };
        let id = RequestId::of(request.headers());
        let trace = Trace::begin(request.headers());
        let is_described = trace.span().is_some() || server.settings.access_log;
        let head = is_described.then(|| Head::of(&request));
        let route = match is_call {
            true => request.uri().path_and_query().cloned().map(Route::Grpc),
            false => self.http.borrow().known(request.uri().path()),
        };
        let mut context = RequestContext::new(id, trace, Moment::now(), timeout);
        context.route = route.map_or_else(OnceLock::new, OnceLock::from);
        let mut exchange = Exchange::begin(connection, Arc::new(context), protocol, head);

        let is_health = is_grpc && health::owns(request.uri().path());
        let refusal = if !is_health && !exchange.take_place() {
            server.stats.requests_refused.increment();
            Some(Error::overloaded())
        } else {
            timeout
                .filter(|left| left.is_zero())
                .map(|_| Error::timed_out())
        };
        let handler = match refusal {
            None if is_grpc => self.call_grpc(request),
            None => self.call_http(request, exchange.context()),
            error => {
                // Dropping an upload is what keeps an HTTP/1 connection usable after it.
                drop(Upload::of(request, connection, None));
                Handler::Refused { error }
            }
        };
        Answer::new(handler, exchange, is_http1, self.unsent.clone())
    }
}
