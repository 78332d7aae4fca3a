//! HTTP/1, HTTP/2 and gRPC on one connection.
//!
//! From the socket up, a request passes through [`http1`] or [`http2`], [`dispatch`], and
//! [`response_future`] around the handler. All of it runs on the connection's reactor.

mod connection;
mod dispatch;
mod failure;
mod grpc;
mod head_limit;
mod health;
mod host;
mod http1;
mod http2;
mod in_flight;
mod inbox;
mod request_body;
mod request_guard;
mod request_log;
mod response_body;
mod response_future;
mod routes;
mod server;

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use bytes::Bytes;

use self::connection::HttpConnection;
pub(crate) use self::grpc::GrpcRoutes;
pub use self::grpc::GrpcService;
pub(crate) use self::host::check as check_host;
pub(crate) use self::http1::Http1Io;
pub(crate) use self::server::{Executor, Server, Worker};
use crate::net::{Closer, Connection};

/// Serves a connection until the protocol ends or is upgraded.
pub(crate) async fn serve(worker: Arc<Worker>, mut connection: Connection, closer: &mut Closer) {
    // The first bytes tell the protocol, with TLS as well: ALPN only advertises.
    let is_http2 = loop {
        let Some(bytes) = peek(&mut connection, closer).await else {
            return;
        };
        closer.opened();
        let state = connection.state();
        state.head_since.set(state.accepted);
        if let Some(is_http2) = http2::is_preface(&bytes) {
            break is_http2;
        }
    };
    let http = HttpConnection::new(worker, connection.state());
    match is_http2 {
        true => Box::pin(http2::serve(connection, closer, http)).await,
        false => http1::serve(connection, closer, http).await,
    }
}

/// Waits, with no buffer, for the peer to send more. `None` if the connection is to close.
fn peek(connection: &mut Connection, closer: &mut Closer) -> impl Future<Output = Option<Bytes>> {
    poll_fn(|cx| match connection.poll_peek(cx) {
        Poll::Pending => closer.poll(cx).map(|_| None),
        peeked => peeked,
    })
}
