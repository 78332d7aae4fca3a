//! Calls the service's HTTP router or its gRPC routes.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use axum::body::Body;
use axum::extract::{ConnectInfo, DefaultBodyLimit};
use axum::routing::future::RouteFuture;
use bosun_context::RequestContext;
use bosun_engine::load_shed::Ticket;
use bosun_engine::stats::Shed;
use futures_util::future::BoxFuture;
use http::{Method, Request, Response};
use http_body::Body as _;

use super::connection::HttpConnection;
use super::failure::Failure;
use super::grpc::GrpcFuture;
use super::request_body::{HttpBody, Source};
use super::routes::Routes;

#[cfg_attr(not(feature = "grpc"), allow(clippy::large_enum_variant))]
pub(super) enum Handler {
    Queued(Box<(Ticket, Request<Source>)>),
    Http(RouteFuture<Infallible>),
    Grpc(GrpcFuture),
    Boxed(BoxFuture<'static, Result<Response<Body>, Failure>>),
    /// For want of memory, with the response if a handler has made one.
    Refused(Box<(BoxFuture<'static, ()>, Option<Response<Body>>)>),
    Failed(Option<Failure>),
}

pub(super) enum Destination {
    Http,
    Grpc,
    #[cfg(feature = "rest")]
    Rest(super::transcode::Transcoded),
}

impl Handler {
    pub(super) fn failed(failure: Failure) -> Self {
        Self::Failed(Some(failure))
    }

    #[inline]
    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Response<Body>, Failure>> {
        let Ok(response) = ready!(match self {
            Self::Http(future) => Pin::new(future).poll(cx),
            Self::Grpc(future) => Pin::new(future).poll(cx),
            Self::Boxed(future) => return future.as_mut().poll(cx),
            Self::Failed(failure) => {
                return Poll::Ready(Err(failure.take().expect("polled after completion")));
            }
            Self::Refused(refused) => {
                let (refusal, response) = &mut **refused;
                ready!(Pin::new(refusal).poll(cx));
                return Poll::Ready(response.take().ok_or(Failure::Shed(Shed::Memory)));
            }
            Self::Queued(_) => Poll::Pending,
        });
        Poll::Ready(Ok(response))
    }
}

/// Starts the handlers of one connection. Its steps are inlined, since each would copy the request.
pub(super) struct Handlers {
    pub(super) connection: Arc<HttpConnection>,
    /// Calling a router takes `&mut`. A clone for each request would make reactors share a count.
    pub(super) routes: Routes,
}

impl Handlers {
    pub(super) fn new(connection: &Arc<HttpConnection>) -> Self {
        Self {
            connection: Arc::clone(connection),
            routes: connection.worker.routes.clone(),
        }
    }

    /// Calls the handler of a request that has been admitted.
    #[inline(always)]
    pub(super) fn start(
        &mut self,
        request: Request<Source>,
        context: &Arc<RequestContext>,
    ) -> Handler {
        #[cfg(feature = "auth")]
        if self.connection.worker.verifier.is_some() {
            return self.authenticate(request, context);
        }
        self.call(self.destination(&request, context), request, context)
    }

    #[inline]
    pub(super) fn destination(
        &self,
        request: &Request<Source>,
        context: &RequestContext,
    ) -> Destination {
        let server = self.connection.server();
        let is_preflight =
            || request.method() == Method::OPTIONS && server.grpc.claims(request, None);
        if context.is_grpc() || is_preflight() {
            return Destination::Grpc;
        }
        #[cfg(feature = "rest")]
        if let Some(found) = server.api.rest.as_ref().and_then(|rest| rest.find(request)) {
            let route = bosun_context::Route::Http(Arc::clone(found.binding().route()));
            context.route.set(route);
            return Destination::Rest(found);
        }
        Destination::Http
    }

    #[inline(always)]
    pub(super) fn call(
        &mut self,
        destination: Destination,
        request: Request<Source>,
        context: &Arc<RequestContext>,
    ) -> Handler {
        match destination {
            Destination::Grpc => self.call_grpc(request, context),
            Destination::Http => {
                let request = self.http_request(request, context);
                Handler::Http(self.routes.call(request, context.route.get().is_some()))
            }
            #[cfg(feature = "rest")]
            Destination::Rest(found) => {
                let mut request = self.http_request(request, context);
                self.add_connect_info(request.extensions_mut());
                let (connection, meter) = (Arc::clone(&self.connection), self.meter(context));
                Handler::Boxed(Box::pin(async move {
                    let server = connection.server();
                    let rest = server.api.rest.as_ref().expect("it found the rule");
                    Ok(found
                        .serve(
                            rest,
                            &server.grpc,
                            (server.settings.max_body, meter),
                            request,
                        )
                        .await)
                }))
            }
        }
    }

    #[inline(always)]
    fn http_request(
        &self,
        mut request: Request<Source>,
        context: &Arc<RequestContext>,
    ) -> Request<Body> {
        let (connection, server) = (&self.connection, self.connection.server());
        let extensions = request.extensions_mut();
        if extensions.is_empty() {
            *extensions = server.roomy_extensions.clone();
        }
        self.add_peer(extensions);
        #[cfg(feature = "openapi")]
        if !server.settings.docs {
            extensions.insert(bosun_openapi::Hidden);
        }
        #[cfg(feature = "openapi")]
        if let Some(supplement) = &server.api.supplement
            && request.uri().path().ends_with(bosun_openapi::DOCUMENT)
        {
            request.extensions_mut().insert(Arc::clone(supplement));
        }
        if request.body().is_end_stream() {
            return request.map(|_| Body::empty());
        }
        // A body that is announced as too large fails at its first byte, unless its route streams
        // it or sets another limit.
        let max_body = server.settings.max_body;
        let fits = request.body().size_hint().lower() <= max_body as u64;
        DefaultBodyLimit::max(if fits { max_body } else { 0 }).apply(&mut request);
        request.map(|source| Body::new(HttpBody::new(source, connection, context)))
    }

    /// What axum's extractors can ask of the connection.
    #[inline(always)]
    fn add_peer(&self, extensions: &mut http::Extensions) {
        extensions.insert(ConnectInfo(self.connection.net.peer));
        if let Some(chain) = (self.connection.tls.as_ref()).and_then(|tls| tls.certificates()) {
            extensions.insert(chain);
        }
    }

    #[cfg(feature = "grpc")]
    fn meter(&self, context: &Arc<RequestContext>) -> super::grpc::Meter {
        super::grpc::Meter {
            net: Arc::clone(&self.connection.net),
            context: Arc::clone(context),
            max_fields: self.connection.server().settings.max_fields,
        }
    }

    /// What tonic's own server tells a method of its connection.
    #[cfg(feature = "grpc")]
    #[inline]
    fn add_connect_info(&self, extensions: &mut http::Extensions) {
        extensions.insert(tonic::transport::server::TcpConnectInfo {
            local_addr: self.connection.local.get().copied(),
            remote_addr: Some(self.connection.net.peer),
        });
        if let Some(tls) = &self.connection.tls {
            extensions.insert(tls.0.clone());
        }
    }

    #[cfg(not(feature = "grpc"))]
    pub(super) fn call_grpc(&self, _: Request<Source>, _: &Arc<RequestContext>) -> Handler {
        unreachable!("no request is a gRPC call")
    }

    #[cfg(feature = "grpc")]
    pub(super) fn call_grpc(
        &self,
        request: Request<Source>,
        context: &Arc<RequestContext>,
    ) -> Handler {
        use super::grpc;
        use super::request_body::GrpcBody;

        let connection = &self.connection;
        let (mut head, source) = request.into_parts();
        self.add_connect_info(&mut head.extensions);
        head.extensions.insert(self.meter(context));
        if connection.server().grpc.is_routed(head.uri.path()) {
            self.add_peer(&mut head.extensions);
            #[cfg(feature = "auth")]
            let lacks_token = connection.worker.verifier.is_some()
                && head.extensions.get::<bosun_auth::Claims>().is_none();
            #[cfg(not(feature = "auth"))]
            let lacks_token = false;
            let uri = head.uri.clone();
            head.extensions.insert(grpc::Routed { uri, lacks_token });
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
