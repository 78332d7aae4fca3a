//! The user's gRPC services, with health and reflection beside them.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use axum::{BoxError, Router};
use bosun_context::error::{Error, Result};
use bosun_context::grpc_headers;
use bosun_engine::lifecycle::Lifecycle;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Method, Request};
use http_body_util::BodyExt;
use prost::Message;
use prost_reflect::MethodDescriptor;
use prost_types::FileDescriptorSet;
use tonic::Status;
use tonic::body::Body;
use tonic::server::NamedService;
use tonic_reflection::server::Builder as Reflection;
use tower::util::Oneshot;
use tower::{Layer, Service, ServiceExt, service_fn};

use super::contract::Contract;
use super::routed::{self, Routed};
use super::service::{GrpcService, Services, method_path, no_such_service, service_of};
use super::{health, status};

pub(crate) type GrpcFuture = Oneshot<GrpcService, Request<Body>>;

const REFLECTION: [&str; 2] = [
    "grpc.reflection.v1.ServerReflection",
    "grpc.reflection.v1alpha.ServerReflection",
];

/// What the set-up has added so far.
#[derive(Default)]
pub struct GrpcRoutes {
    services: Services,
    descriptors: Vec<&'static [u8]>,
    layers: Vec<Box<dyn FnOnce(GrpcService) -> GrpcService + Send>>,
}

impl GrpcRoutes {
    #[track_caller]
    pub fn add<S>(&mut self, service: S)
    where
        S: Service<Request<Body>, Error = Infallible, Response: IntoResponse, Future: Send>,
        S: NamedService + Clone + Send + Sync + 'static,
    {
        let earlier = self.services.insert(S::NAME, boxed(service));
        assert!(
            earlier.is_none(),
            "the gRPC service {} was added twice; add it once",
            S::NAME
        );
    }

    pub fn describe(&mut self, descriptors: &'static [u8]) {
        if !self.descriptors.contains(&descriptors) {
            self.descriptors.push(descriptors);
        }
    }

    pub fn layer<L>(&mut self, layer: L)
    where
        L: Layer<GrpcService> + Send + 'static,
        L::Service: Service<Request<Body>, Error: Into<BoxError>, Response: IntoResponse>,
        L::Service: Clone + Send + Sync + 'static,
        <L::Service as Service<Request<Body>>>::Future: Send,
    {
        self.layers.push(Box::new(move |inner| {
            let layered = layer.layer(inner);
            // Readiness is awaited inside the call, so that its errors become statuses too.
            GrpcService::new(service_fn(move |request| {
                let call = layered.clone().oneshot(request);
                async move {
                    Ok(match call.await {
                        Ok(response) => response.into_response(),
                        Err(error) => layer_status(error.into()).into_http(),
                    })
                }
            }))
        }));
    }

    /// `http` has been given its state.
    pub(crate) fn finish(
        mut self,
        http: &Router,
        reflects: bool,
        lifecycle: Lifecycle,
    ) -> Result<Grpc> {
        let (contract, mut served) = (Arc::new(Contract::new(&self.descriptors)?), Vec::new());
        for name in self.services.keys() {
            served.extend(contract.prepare(name)?);
        }
        let mut router = routed::service(http);
        for service in self.services.values_mut().chain([&mut router]) {
            let contract = Arc::clone(&contract);
            let apply = move |request| contract.apply(request);
            *service = GrpcService::new(service.clone().map_request(apply));
        }
        // So that a client can read an error's details. A contract's own copy comes later, and wins.
        (self.descriptors).insert(0, tonic_types::pb::FILE_DESCRIPTOR_SET);
        self.descriptors.extend([
            tonic_health::pb::FILE_DESCRIPTOR_SET,
            tonic_reflection::pb::v1::FILE_DESCRIPTOR_SET,
            tonic_reflection::pb::v1alpha::FILE_DESCRIPTOR_SET,
        ]);
        let methods = self.declared_methods().map_err(|error| {
            let remedy = "give `grpc_reflection` an encoded FileDescriptorSet";
            Error::internal(format!(
                "cannot read the gRPC descriptors: {error}; {remedy}"
            ))
        })?;
        let own: Vec<_> = self.services.keys().copied().collect();

        match reflects {
            true => self.add_reflection(&own)?,
            // Their names stay, for the access rules that have them.
            false => (self.services).extend(REFLECTION.map(|name| (name, unimplemented()))),
        }

        let destinations = Arc::new(Destinations {
            services: self.services,
            router,
        });
        let layered = (!self.layers.is_empty()).then(|| {
            let destinations = Arc::clone(&destinations);
            let routes = GrpcService::new(service_fn(move |request: Request<Body>| {
                // A preflight that no layer has answered must not run a method.
                let service = match *request.method() {
                    Method::POST => destinations.find(&request),
                    _ => unimplemented(),
                };
                service.map_response(settle_status).oneshot(request)
            }));
            self.layers
                .into_iter()
                .fold(routes, |inner, add| add(inner))
        });
        Ok(Grpc {
            health: boxed(health::service(lifecycle, own)),
            destinations,
            layered,
            methods,
            served,
        })
    }

    /// Descriptors may hold services that this one only calls, so those served are named.
    fn add_reflection(&mut self, own: &[&str]) -> Result<()> {
        let reflection = || {
            let register = Reflection::register_encoded_file_descriptor_set;
            let described = self.descriptors.iter().copied();
            let names = own.iter().copied().chain([health::NAME]).chain(REFLECTION);
            names.fold(
                described.fold(Reflection::configure(), register),
                Reflection::with_service_name,
            )
        };
        let (v1, v1alpha) = (reflection().build_v1()?, reflection().build_v1alpha()?);
        self.add(v1);
        self.add(v1alpha);
        Ok(())
    }

    fn declared_methods(&self) -> Result<BTreeSet<String>, prost::DecodeError> {
        let mut paths = BTreeSet::new();
        for descriptors in &self.descriptors {
            for file in FileDescriptorSet::decode(*descriptors)?.file {
                let dot = if file.package().is_empty() { "" } else { "." };
                for service in &file.service {
                    let name = [file.package(), dot, service.name()].concat();
                    let methods = service.method.iter();
                    paths.extend(methods.map(|method| format!("/{name}/{}", method.name())));
                }
            }
        }
        Ok(paths)
    }
}

/// What is inside the gRPC layers.
struct Destinations {
    services: Services,
    router: GrpcService,
}

impl Destinations {
    fn find(&self, request: &Request<Body>) -> GrpcService {
        // A layer may have changed the path, after the access rules saw it.
        let service = match request.extensions().get::<Routed>() {
            Some(routed) if routed.uri.path() == request.uri().path() => Some(&self.router),
            Some(routed) if routed.lacks_token => None,
            _ => self.services.get(service_of(request.uri().path())),
        };
        service.cloned().unwrap_or_else(unimplemented)
    }
}

pub(crate) struct Grpc {
    /// Outside the user's layers, so that authentication and rate limits do not fail probes.
    health: GrpcService,
    destinations: Arc<Destinations>,
    layered: Option<GrpcService>,
    methods: BTreeSet<String>,
    /// The described methods of the services that were added.
    pub(crate) served: Vec<MethodDescriptor>,
}

impl Grpc {
    /// Whether a request is gRPC, gRPC-Web, or a browser's preflight for gRPC-Web.
    #[inline]
    pub(crate) fn claims<B>(
        &self,
        request: &Request<B>,
        content_type: Option<&HeaderValue>,
    ) -> bool {
        match *request.method() {
            Method::POST => starts_with(content_type, b"application/grpc"),
            Method::OPTIONS => self.layered.is_some() && self.has_service(request.uri().path()),
            _ => false,
        }
    }

    /// Whether a call is for none of the services that were added, and so goes to the HTTP router.
    #[inline]
    pub(crate) fn is_routed(&self, path: &str) -> bool {
        !self.has_service(method_path(path)) && !health::owns(path)
    }

    fn has_service(&self, path: &str) -> bool {
        self.destinations.services.contains_key(service_of(path))
    }

    pub(crate) fn call(&self, request: Request<Body>) -> GrpcFuture {
        let path = request.uri().path();
        let service = match &self.layered {
            _ if health::owns(path) => self.health.clone(),
            Some(layered) => layered.clone(),
            None => self.destinations.find(&request),
        };
        service.oneshot(request)
    }

    /// A call that Bosun itself makes of an HTTP request.
    pub(crate) async fn call_in_process(&self, request: Request<Body>) -> Response {
        let Ok(response) = self.call(request).await;
        settle_status(response)
    }

    /// The layers' answer to an `OPTIONS` request, if one of them gives any.
    pub(crate) async fn preflight(&self, head: http::request::Parts) -> Option<Response> {
        let request = Request::from_parts(head, Body::empty());
        let Ok(response) = self.layered.clone()?.oneshot(request).await;
        grpc_headers::code(response.headers())
            .is_none()
            .then_some(response)
    }

    /// Whether this is a method that is served and described, or `/package.Service/`.
    pub(crate) fn serves(&self, path: &str) -> bool {
        let is_whole = path.ends_with('/') && path.matches('/').count() == 2;
        self.has_service(path) && (is_whole || self.declares(path))
    }

    /// Whether the descriptors have this method.
    pub(crate) fn declares(&self, path: &str) -> bool {
        self.methods.contains(path)
    }
}

/// gRPC-Web carries its status in the body, so it works over HTTP/1 too.
pub(crate) fn is_web(headers: &HeaderMap) -> bool {
    starts_with(headers.get(CONTENT_TYPE), b"application/grpc-web")
}

#[inline]
pub(crate) fn is_web_text(headers: &HeaderMap) -> bool {
    starts_with(headers.get(CONTENT_TYPE), b"application/grpc-web-text")
}

#[inline]
fn starts_with(content_type: Option<&HeaderValue>, prefix: &[u8]) -> bool {
    content_type.is_some_and(|kind| kind.as_bytes().starts_with(prefix))
}

fn boxed<S>(service: S) -> GrpcService
where
    S: Service<Request<Body>, Error = Infallible, Response: IntoResponse, Future: Send>,
    S: Clone + Send + Sync + 'static,
{
    GrpcService::new(service.map_response(IntoResponse::into_response))
}

fn unimplemented() -> GrpcService {
    GrpcService::new(service_fn(|_| ready(Ok(no_such_service()))))
}

/// A status that a layer made is meant for the client. Its other errors are not.
fn layer_status(error: BoxError) -> Status {
    match error.downcast::<Status>() {
        Ok(status) if !status::is_upstreams(status.metadata().as_ref()) => *status,
        Ok(status) => Error::from(*status).into(),
        Err(error) => Error::from(error).into(),
    }
}

/// Settles a response's status before a layer, such as gRPC-Web's, can move it into the body.
fn settle_status(mut response: Response) -> Response {
    if status::is_upstreams(response.headers()) {
        status::hide_in_response(&mut response);
    }
    response.map(|body| {
        axum::body::Body::new(body.map_frame(|mut frame| {
            if let Some(trailers) = frame.trailers_mut().filter(|own| status::is_upstreams(own)) {
                status::hide_in_trailers(trailers);
            }
            if let Some(code) = frame.trailers_ref().and_then(grpc_headers::code) {
                bosun_context::with_current(|request| request.grpc_code.set(code));
            }
            frame
        }))
    })
}
