//! The gRPC side of the port. It holds all of the server's uses of tonic, but for request bodies.

mod contract;
mod health;
mod meter;
mod routed;
mod routes;
mod service;
mod status;
mod tls;

pub(super) use self::health::owns as is_health;
pub(super) use self::meter::Meter;
pub(super) use self::routed::Routed;
pub use self::routes::GrpcRoutes;
pub(super) use self::routes::{Grpc, GrpcFuture, is_web, is_web_text};
pub use self::service::GrpcService;
pub(super) use self::status::{
    code, hide_in_response, hide_in_trailers, is_upstreams, response, trailers,
};
pub(super) use self::tls::TlsInfo;
pub use self::tls::TlsSocket;
