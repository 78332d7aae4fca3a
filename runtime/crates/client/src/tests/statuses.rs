//! Resets and answers that are not gRPC's, from an HTTP/2 server that follows a script.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use bosun_context::grpc_headers;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use h2::server::SendResponse;
use h2::{Reason, RecvStream};
use http::{Request, Response, StatusCode};
use http_body::Frame;
use http_body_util::StreamBody;
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tonic::{Code, Status};
use tower::ServiceExt;

use super::breaking::upstream;
use super::{Act, Server, check, question, unused_port};
use crate::{Breaker, safe};

#[derive(Clone, Copy)]
pub(super) enum Behaviour {
    Reset(Reason),
    ResetAfterHeaders(Reason),
    /// As grpc-go does, with a timer that is a little ahead of the caller's.
    CancelAtDeadline,
    /// Sends headers, reads nothing, and waits to be cancelled.
    Listen,
    /// Closes the connection once it has this many calls.
    CloseAfter(usize),
}

pub(super) struct Scripted {
    address: SocketAddr,
    behaviour: Behaviour,
    calls: AtomicUsize,
    cancelled: Notify,
}

impl Scripted {
    pub(super) fn start(behaviour: Behaviour) -> Arc<Self> {
        let listener = unused_port().listen(16).unwrap();
        let server = Arc::new(Self {
            address: listener.local_addr().unwrap(),
            behaviour,
            calls: AtomicUsize::new(0),
            cancelled: Notify::new(),
        });
        let own = Arc::clone(&server);
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(Arc::clone(&own).serve(socket));
            }
        });
        server
    }

    pub(super) fn name(&self) -> String {
        self.address.to_string()
    }

    async fn serve(self: Arc<Self>, socket: TcpStream) {
        socket.set_nodelay(true).unwrap();
        let mut connection = h2::server::handshake(socket).await.unwrap();
        while let Some(Ok((request, respond))) = connection.accept().await {
            let calls = self.calls.fetch_add(1, SeqCst) + 1;
            if matches!(self.behaviour, Behaviour::CloseAfter(most) if calls.is_multiple_of(most)) {
                return;
            }
            tokio::spawn(Arc::clone(&self).answer(request, respond));
        }
    }

    async fn answer(self: Arc<Self>, request: Request<RecvStream>, mut out: SendResponse<Bytes>) {
        match self.behaviour {
            Behaviour::Reset(reason) => out.send_reset(reason),
            Behaviour::ResetAfterHeaders(reason) => {
                let mut body = out.send_response(Response::new(()), false).unwrap();
                // h2 drops unsent frames at a reset, so the connection's task has to run first.
                tokio::task::yield_now().await;
                body.send_reset(reason);
            }
            Behaviour::CancelAtDeadline => {
                let timeout = grpc_headers::timeout(request.headers()).unwrap();
                tokio::time::sleep(timeout.saturating_sub(Duration::from_millis(2))).await;
                out.send_reset(Reason::CANCEL);
            }
            Behaviour::Listen => {
                let mut body = out.send_response(Response::new(()), false).unwrap();
                let reason = std::future::poll_fn(|cx| body.poll_reset(cx)).await;
                assert_eq!(reason.unwrap(), Reason::CANCEL);
                self.cancelled.notify_one();
            }
            Behaviour::CloseAfter(_) => std::future::pending().await,
        }
    }
}

#[tokio::test]
async fn a_reset_has_the_code_in_grpcs_table_and_only_a_refusal_is_retried() {
    for reason in (0..=14).map(Reason::from) {
        let want = match reason {
            Reason::REFUSED_STREAM => Code::Unavailable,
            Reason::CANCEL => Code::Cancelled,
            Reason::ENHANCE_YOUR_CALM => Code::ResourceExhausted,
            Reason::INADEQUATE_SECURITY => Code::PermissionDenied,
            _ => Code::Internal,
        };
        // Each of a refused call's three attempts has one transparent retry.
        let sent = if want == Code::Unavailable { 6 } else { 1 };
        for (behaviour, sent) in [
            (Behaviour::Reset(reason), sent),
            (Behaviour::ResetAfterHeaders(reason), 1),
        ] {
            let server = Scripted::start(behaviour);
            let channel = crate::grpc(server.name()).unwrap();
            let status = check(&channel, safe(question())).await.unwrap_err();
            assert_eq!(
                (status.code(), server.calls.load(SeqCst)),
                (want, sent),
                "{reason:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_cancel_at_the_deadline_is_deadline_exceeded_and_leaves_the_breaker_closed() {
    let server = Scripted::start(Behaviour::CancelAtDeadline);
    let channel = upstream(server.name(), Breaker::default()).grpc().unwrap();
    for _ in 0..50 {
        let mut request = safe(question());
        request.set_timeout(Duration::from_millis(20));
        let status = check(&channel, request).await.unwrap_err();
        assert_eq!(status.code(), Code::DeadlineExceeded, "{status}");
    }
}

#[tokio::test]
async fn an_answer_that_is_not_grpc_has_the_code_of_its_http_status() {
    let server = Server::start();
    let channel = crate::grpc(server.name()).unwrap();
    for (status, want) in [
        (503, Code::Unavailable),
        (502, Code::Unavailable),
        (504, Code::Unavailable),
        (429, Code::Unavailable),
        (400, Code::Internal),
        (401, Code::Unauthenticated),
        (403, Code::PermissionDenied),
        (404, Code::Unimplemented),
        (500, Code::Unknown),
        (200, Code::Unknown),
    ] {
        let page = axum::response::Html("<html>Sorry</html>");
        server.will([Act::http((StatusCode::from_u16(status).unwrap(), page))]);
        let got = check(&channel, question()).await.unwrap_err();
        assert_eq!(got.code(), want, "{got}");
        assert!(got.message().contains(&format!("HTTP {status}")), "{got}");
    }

    server.will([Act::http([
        ("grpc-status", "5"),
        ("grpc-status-details-bin", "!"),
    ])]);
    let got = check(&channel, question()).await.unwrap_err();
    assert_eq!(got.code(), Code::NotFound);
}

#[tokio::test]
async fn dropping_the_response_cancels_the_call_whatever_its_request_is_doing() {
    let server = Scripted::start(Behaviour::Listen);
    let channel = crate::grpc(server.name()).unwrap();
    let frame = |size| Ok::<_, Status>(Frame::data(Bytes::from(vec![0; size])));
    for (case, messages) in [
        ("whole", stream::iter([frame(5)]).boxed()),
        ("whole, and blocked", stream::iter([frame(1 << 20)]).boxed()),
        ("silent", stream::pending().boxed()),
        ("blocked", stream::repeat_with(move || frame(1024)).boxed()),
    ] {
        let body = tonic::body::Body::new(StreamBody::new(messages));
        let request = Request::post("/lab.v1.Lab/Chat").body(body).unwrap();
        drop(channel.clone().oneshot(request).await.unwrap());
        let told = tokio::time::timeout(Duration::from_secs(40), server.cancelled.notified());
        told.await.expect(case);
    }
}
