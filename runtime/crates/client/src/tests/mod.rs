//! Both clients against a scripted upstream, on real sockets.

mod balancing;
mod breaking;
mod calls;
mod metrics;
mod propagation;
mod redirects;
mod statuses;
mod tls;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use http::request::Parts;
use http_body_util::{BodyExt, BodyStream};
use parking_lot::Mutex;
use tokio::net::TcpSocket;
use tokio::sync::oneshot;
use tonic::Status;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

/// What the upstream does with its next request, in place of answering it.
enum Act {
    Reply(Response),
    Hang,
    Delay(Duration),
}

impl Act {
    fn http(reply: impl IntoResponse) -> Self {
        Self::Reply(reply.into_response())
    }

    fn grpc(status: Status) -> Self {
        Self::Reply(status.into_http())
    }

    /// Headers, and then `status` in trailers.
    fn late(status: Status) -> Self {
        let mut trailers = http::HeaderMap::new();
        status.add_header(&mut trailers).unwrap();
        let body = http_body_util::Empty::<bytes::Bytes>::new();
        let body = body.with_trailers(async { Some(Ok(trailers)) });
        let body = axum::body::Body::new(http_body_util::StreamBody::new(BodyStream::new(body)));
        Self::http(([("content-type", "application/grpc")], body))
    }
}

#[derive(Default)]
struct Script {
    acts: Mutex<VecDeque<Act>>,
    seen: Mutex<Vec<Parts>>,
}

impl Script {
    /// Serves gRPC health, and echoes HTTP bodies.
    fn router(self: &Arc<Self>) -> Router {
        let script = self.clone();
        let direct = move |request: Request, next: Next| {
            let script = script.clone();
            async move {
                // As for a handler, a request counts only if its message arrives.
                let (head, body) = request.into_parts();
                let body = axum::body::to_bytes(body, usize::MAX)
                    .await
                    .unwrap_or_default();
                if body.is_empty() && head.uri.path().starts_with("/grpc") {
                    return Status::internal("no message").into_http();
                }
                script.seen.lock().push(head.clone());
                let act = script.acts.lock().pop_front();
                match act {
                    Some(Act::Reply(reply)) => reply,
                    Some(Act::Hang) => std::future::pending().await,
                    Some(Act::Delay(delay)) => {
                        tokio::time::sleep(delay).await;
                        next.run(Request::from_parts(head, body.into())).await
                    }
                    None => next.run(Request::from_parts(head, body.into())).await,
                }
            }
        };
        let health = tonic_health::server::health_reporter().1;
        Router::new()
            .route_service("/grpc.health.v1.Health/{method}", health)
            .fallback(any(async |body: String| body))
            .layer(from_fn(direct))
    }
}

/// Stops, gracefully, when it is dropped.
struct Server {
    address: SocketAddr,
    script: Arc<Script>,
    _stop: oneshot::Sender<()>,
}

impl Server {
    fn start() -> Self {
        Self::on(unused_port())
    }

    fn on(socket: TcpSocket) -> Self {
        let address = socket.local_addr().unwrap();
        let script = Arc::<Script>::default();
        let (_stop, stopped) = oneshot::channel();
        let serve = axum::serve(socket.listen(128).unwrap(), script.router());
        tokio::spawn(
            serve
                .with_graceful_shutdown(async { _ = stopped.await })
                .into_future(),
        );
        Self {
            address,
            script,
            _stop,
        }
    }

    fn name(&self) -> String {
        self.address.to_string()
    }

    fn will(&self, acts: impl IntoIterator<Item = Act>) {
        *self.script.acts.lock() = acts.into_iter().collect();
    }

    fn seen(&self) -> Vec<Parts> {
        std::mem::take(&mut self.script.seen.lock())
    }
}

/// A port that refuses connections, and that nothing else can take meanwhile.
fn unused_port() -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    socket
}

fn question() -> HealthCheckRequest {
    HealthCheckRequest::default()
}

/// Takes this crate's `Channel`, or that of the copy of this crate that a real service has.
async fn check<C>(
    channel: &C,
    request: impl tonic::IntoRequest<HealthCheckRequest>,
) -> Result<(), Status>
where
    C: tonic::client::GrpcService<tonic::body::Body> + Clone,
    C::ResponseBody: http_body::Body<Data = bytes::Bytes, Error: Into<axum::BoxError> + Send>,
    C::ResponseBody: Send + 'static,
{
    HealthClient::new(channel.clone())
        .check(request)
        .await
        .map(drop)
}

/// Repeats `step` until it returns true, for things that happen on the client's own timers.
async fn until(mut step: impl AsyncFnMut() -> bool) {
    let repeat = async {
        while !step().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), repeat)
        .await
        .expect("it never happened");
}
