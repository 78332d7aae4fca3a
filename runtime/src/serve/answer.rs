//! The one step around a handler: request id, deadline, panic guard and counters.
//!
//! As separate tower layers, each with its own boxes and clones, these would cost more than the
//! rest of a small request. A handler that answers at once gets no timer.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use axum::body::Body;
use axum::response::IntoResponse;
use axum::routing::future::RouteFuture;
use http::header::CONNECTION;
use http::{HeaderValue, Response, StatusCode};
use pin_project_lite::pin_project;
use tonic::Status;

use super::alarm::Alarm;
use super::download::{Download, Unsent};
use super::exchange::{Exchange, Panicked};
use super::grpc::GrpcFuture;
use crate::context::{REQUEST_ID, grpc_headers};
use crate::error::{Error, problem};

pin_project! {
    #[project = HandlerProjection]
    pub(super) enum Handler {
        Http { #[pin] future: RouteFuture<Infallible> },
        Grpc { #[pin] future: GrpcFuture },
        Refused { error: Option<Error> },
    }
}

impl Future for Handler {
    type Output = Result<Response<Body>, Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Ok(response) = ready!(match self.project() {
            HandlerProjection::Http { future } => future.poll(cx),
            HandlerProjection::Grpc { future } => future.poll(cx),
            HandlerProjection::Refused { error } => {
                return Poll::Ready(Err(error.take().expect("polled after completion")));
            }
        });
        Poll::Ready(Ok(response))
    }
}

pin_project! {
    pub(super) struct Answer {
        #[pin]
        handler: Handler,
        exchange: Option<Exchange>,
        alarm: Alarm,
        is_http1: bool,
        unsent: Unsent,
    }
}

impl Answer {
    #[inline]
    pub(super) fn new(
        handler: Handler,
        exchange: Exchange,
        is_http1: bool,
        unsent: Unsent,
    ) -> Self {
        Self {
            handler,
            exchange: Some(exchange),
            alarm: Alarm::default(),
            is_http1,
            unsent,
        }
    }
}

impl Future for Answer {
    type Output = Result<Response<Download>, Infallible>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let exchange = this.exchange.as_mut().expect("polled after completion");
        let result = match exchange.run(|| this.handler.as_mut().poll(cx)) {
            Ok(Poll::Ready(result)) => result,
            Err(Panicked) => Err(Error::opaque()),
            Ok(Poll::Pending) => {
                ready!(this.alarm.poll(cx, exchange.context().deadline()));
                Err(Error::timed_out())
            }
        };
        let mut response = match result {
            Ok(response) if !exchange.context().upload_stalled.load(Relaxed) => response,
            result => {
                // Dropped now, so that an unread upload is known before the headers are chosen.
                let _ = exchange.run(|| this.handler.set(Handler::Refused { error: None }));
                failure(exchange, result)
            }
        };
        finish(exchange, &mut response, *this.is_http1);
        let exchange = this.exchange.take().expect("checked above");
        let unsent = std::mem::take(this.unsent);
        Poll::Ready(Ok(
            response.map(|body| Download::new(body, exchange, unsent))
        ))
    }
}

/// The response when the handler gave none, or gave one without its upload.
#[cold]
fn failure(exchange: &mut Exchange, result: Result<Response<Body>, Error>) -> Response<Body> {
    let is_grpc = exchange.is_grpc();
    let describe = || match result {
        Err(error) if is_grpc => Status::from(error).into_http(),
        Err(error) => error.into_response(),
        // An extractor calls any failure to read a body 400.
        Ok(response) if response.status().as_u16() >= 400 => problem::response(
            StatusCode::REQUEST_TIMEOUT,
            "the request's body stopped arriving",
        ),
        Ok(response) => response,
    };
    exchange
        .run(describe)
        .unwrap_or_else(|Panicked| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

#[inline]
fn finish(exchange: &mut Exchange, response: &mut Response<Body>, is_http1: bool) {
    let status = response.status();
    exchange.leave_place();
    if !exchange.is_grpc() {
        exchange.set_status(status);
        if status.as_u16() >= 400 {
            let _ = exchange.run(|| problem::adopt_rejection(response));
            // axum strips the bodies of its own responses to HEAD, and hyper does not on HTTP/2.
            if exchange.is_head() {
                *response.body_mut() = Body::empty();
            }
        }
        // The timeout is for the headers. A stream may take as long as it likes.
        exchange.context().set_timeout(None);
    } else if let Some(code) = grpc_headers::code(response.headers()) {
        exchange.set_code(code);
    }

    let (context, connection) = (exchange.context(), &exchange.connection);
    let headers = response.headers_mut();
    let id = headers.entry(REQUEST_ID);
    // An id never repeats, so in HPACK's table it would only push out the headers that do.
    id.or_insert_with(|| context.id.to_header())
        .set_sensitive(true);
    if is_http1 && status == StatusCode::SWITCHING_PROTOCOLS {
        connection.link.upgrade();
    } else if is_http1
        && (connection.is_retiring(context.started) || connection.body_unread.load(Relaxed))
    {
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
    }
}
