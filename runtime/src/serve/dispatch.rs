//! The start of a request: its context, whether it is admitted, and whether HTTP or gRPC gets it.

use std::sync::{Arc, OnceLock};

use axum::body::Body;
use axum::extract::{ConnectInfo, DefaultBodyLimit};
use http::{Method, Request, Version};
use http_body::Body as _;
use tonic::transport::server::TcpConnectInfo;

use super::connection::HttpConnection;
use super::failure::Failure;
use super::request_body::{GrpcBody, HttpBody, Source};
use super::request_guard::{Protocol, RequestGuard};
use super::request_log::RequestLog;
use super::response_future::{Handler, ResponseFuture};
use super::routes::Routes;
use super::{grpc, health, host};
use crate::context::trace::Trace;
use crate::context::{RequestContext, RequestId, Route, grpc_headers};
use crate::error::Error;
use crate::load_shed::Admission;
use crate::net::Executor;
use crate::net::PeerCertificates;
use crate::os::clock::Moment;
use crate::stats::Shed;

/// Takes the requests of one connection.
pub(super) struct Dispatch {
    connection: Arc<HttpConnection>,
    /// Calling a router takes `&mut`. A clone for each request would make reactors share a count.
    routes: Routes,
}

impl Dispatch {
    pub(super) fn new(connection: &Arc<HttpConnection>) -> Self {
        Self {
            connection: Arc::clone(connection),
            routes: connection.worker.routes.clone(),
        }
    }

    /// With `must_wait`, the handler does not start before the connection has been read again.
    #[inline]
    pub(super) fn call(&mut self, request: Request<Source>, must_wait: bool) -> ResponseFuture {
        let (connection, server) = (&self.connection, self.connection.server());
        let is_http1 = request.version() < Version::HTTP_2;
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
        let log = is_described.then(|| RequestLog::of(&request));
        let route = match is_call {
            true => request.uri().path_and_query().cloned().map(Route::Grpc),
            false => self.routes.known(request.uri().path()),
        };
        let mut context = RequestContext::new(id, trace, Moment::now(), timeout);
        context.route = route.map_or_else(OnceLock::new, OnceLock::from);
        let mut guard = RequestGuard::begin(connection, Arc::new(context), protocol, log);
        guard.has_body = !request.body().is_end_stream();

        let malformed = is_http1.then(|| host::check(&request).err()).flatten();
        let handler = if let Some(why) = malformed {
            Handler::failed(Failure::Malformed(why))
        } else if is_http1 && is_call && !grpc::is_web(request.headers()) {
            Handler::failed(Failure::GrpcOverHttp1)
        } else if timeout.is_some_and(|left| left.is_zero()) {
            Handler::failed(Failure::Error(Error::timed_out()))
        } else if is_grpc && health::owns(request.uri().path()) {
            self.call_health(request, guard.context())
        } else {
            match self.admit(&request, &mut guard, must_wait) {
                Ok(Admission::Start) => self.start(request, guard.context()),
                Ok(Admission::Wait(ticket)) => Handler::Queued(Box::new((ticket, request))),
                Ok(Admission::Refuse) => Handler::failed(Failure::Shed(Shed::Overloaded)),
                Err(reason) => Handler::failed(Failure::Shed(reason)),
            }
        };
        ResponseFuture::new(handler, guard, is_http1)
    }

    #[inline]
    fn admit(
        &self,
        request: &Request<Source>,
        guard: &mut RequestGuard,
        must_wait: bool,
    ) -> Result<Admission, Shed> {
        let connection = &self.connection;
        if !(connection.net.account).admits_request(request.body().may_wait_for_peer()) {
            return Err(Shed::Memory);
        }
        if !guard.try_acquire() {
            return Err(Shed::MaxRequests);
        }
        Ok(match &connection.worker.executor {
            Executor::Reactor(queue) => queue.offer(guard.context().started, must_wait),
            Executor::Thread | Executor::Runtime => Admission::Start,
        })
    }

    /// Health is refused only where one connection holds too much memory, as with endless watches.
    fn call_health(&self, request: Request<Source>, context: &Arc<RequestContext>) -> Handler {
        let account = &self.connection.net.account;
        match account.is_light() || account.admits_request(false) {
            true => self.call_grpc(request, context),
            false => Handler::failed(Failure::Shed(Shed::Memory)),
        }
    }

    /// Calls the handler of a request that has been admitted.
    #[inline]
    pub(super) fn start(
        &mut self,
        request: Request<Source>,
        context: &Arc<RequestContext>,
    ) -> Handler {
        match self.connection.server().grpc.claims(&request) {
            true => self.call_grpc(request, context),
            false => self.call_http(request, context),
        }
    }

    #[inline]
    fn call_http(
        &mut self,
        mut request: Request<Source>,
        context: &Arc<RequestContext>,
    ) -> Handler {
        let (connection, server) = (&self.connection, self.connection.server());
        let extensions = request.extensions_mut();
        if extensions.is_empty() {
            *extensions = server.roomy_extensions.clone();
        }
        extensions.insert(ConnectInfo(connection.net.peer));
        if let Some(chain) = connection.tls.as_ref().and_then(|tls| tls.peer_certs()) {
            extensions.insert(PeerCertificates(chain));
        }
        let request = if request.body().is_end_stream() {
            request.map(|_| Body::empty())
        } else {
            // A body that is announced as too large fails at its first byte, unless its route
            // streams it or sets another limit.
            let max_body = server.settings.max_body;
            let fits = request.body().size_hint().lower() <= max_body as u64;
            DefaultBodyLimit::max(if fits { max_body } else { 0 }).apply(&mut request);
            request.map(|source| Body::new(HttpBody::new(source, connection, context)))
        };
        Handler::Http(self.routes.call(request, context.route.get().is_some()))
    }

    fn call_grpc(&self, request: Request<Source>, context: &Arc<RequestContext>) -> Handler {
        let connection = &self.connection;
        let (mut head, source) = request.into_parts();
        head.extensions.insert(TcpConnectInfo {
            local_addr: connection.local.get().copied(),
            remote_addr: Some(connection.net.peer),
        });
        if let Some(tls) = &connection.tls {
            head.extensions.insert((**tls).clone());
        }
        let body = match grpc::is_web_text(&head.headers) {
            // Base64 hides its messages' boundaries.
            true => tonic::body::Body::new(HttpBody::new(source, connection, context)),
            false => {
                let body = GrpcBody::new(source, &mut head.headers, connection, context);
                tonic::body::Body::new(body)
            }
        };
        let request = Request::from_parts(head, body);
        Handler::Grpc(connection.server().grpc.call(request))
    }
}
