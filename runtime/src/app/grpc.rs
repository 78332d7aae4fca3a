//! What a set-up can add with the `grpc` feature.

use std::convert::Infallible;

use axum::BoxError;
use axum::response::IntoResponse;
use bosun_grpc::GrpcService;
use http::Request;
use tonic::body::Body;
use tonic::server::NamedService;
use tower::{Layer, Service};

use super::App;

/// gRPC.
impl App {
    /// Serves a tonic service, on the same port as HTTP.
    ///
    /// `BOSUN_MAX_BODY` limits each message that the service receives. Adding two services of the
    /// same name fails the set-up.
    pub fn grpc<S>(&mut self, service: S) -> &mut Self
    where
        S: Service<Request<Body>, Error = Infallible, Response: IntoResponse, Future: Send>,
        S: NamedService + Clone + Send + Sync + 'static,
    {
        self.registered.has_routes = true;
        if let Err(mistake) = self.registered.parts.grpc.add(service) {
            self.mistakes.add(mistake);
        }
        self
    }

    /// Puts a tower layer around every gRPC service but health. A later layer goes outside an
    /// earlier one, as in axum.
    pub fn grpc_layer<L>(&mut self, layer: L) -> &mut Self
    where
        L: Layer<GrpcService> + Send + 'static,
        L::Service: Service<Request<Body>, Error: Into<BoxError>, Response: IntoResponse>,
        L::Service: Clone + Send + Sync + 'static,
        <L::Service as Service<Request<Body>>>::Future: Send,
    {
        self.registered.parts.grpc.layer(layer);
        self
    }

    /// Describes gRPC services to reflection clients such as `grpcurl`, with an encoded
    /// `FileDescriptorSet`. `BOSUN_GRPC_REFLECTION=off` hides them again.
    ///
    /// The descriptors' `buf.validate` rules are checked before each method. The rules fail the
    /// set-up if they do not compile, or if the feature `validate` is off. A server that
    /// bosun-build generated has its rules checked without this call too, and compiled at its first
    /// request.
    pub fn grpc_reflection(&mut self, descriptors: &'static [u8]) -> &mut Self {
        self.registered.parts.grpc.describe(descriptors);
        self
    }
}
