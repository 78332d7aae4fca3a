//! One connection, and one request: protocol, limits, and dispatch to HTTP or gRPC.
//!
//! From the socket up, a request passes through [`wire`], [`http1`] or [`http2`], [`dispatch`], and
//! [`answer`] around the handler. All of it runs on the connection's reactor.

mod alarm;
mod answer;
mod connection;
mod dispatch;
mod download;
mod exchange;
mod frames;
mod grpc;
mod head;
mod health;
mod http1;
mod http2;
mod places;
mod routes;
mod server;
mod upload;
mod wire;

use std::sync::Arc;

use self::connection::Connection;
pub(crate) use self::grpc::GrpcRoutes;
pub use self::grpc::GrpcService;
pub(crate) use self::http2::Streams;
pub(crate) use self::server::Server;
use self::wire::Wire;
use crate::net::{Admitted, Driver, Slot};

/// Serves a connection until it closes or is upgraded.
pub(crate) async fn serve(server: Arc<Server>, mut admitted: Admitted, slot: Slot, driver: Driver) {
    if let Err(error) = admitted.transport.attach(&driver) {
        return tracing::warn!(%error, "cannot register a connection");
    }
    let head_due = admitted.accepted + server.settings.header_timeout;
    let connection = Connection::new(server, &admitted, &slot);
    let mut wire = Wire::new(admitted.transport, slot, Arc::clone(&connection));

    // The first bytes tell the protocol, with TLS as well: ALPN only advertises.
    loop {
        if !wire.read_ahead(head_due).await {
            return;
        }
        match frames::starts_http2(wire.ahead()) {
            Some(true) => return Box::pin(http2::serve(wire, connection, head_due)).await,
            Some(false) => return http1::serve(wire, connection, head_due).await,
            None => {}
        }
    }
}
