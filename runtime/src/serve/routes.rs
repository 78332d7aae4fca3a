//! The one layer that Bosun puts inside the user's router, where the matched route is known.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use axum::Router;
use axum::extract::{MatchedPath, Request};
use axum::response::Response;
use axum::routing::future::RouteFuture;
use pin_project_lite::pin_project;
use tower::Service;
use tower::layer::layer_fn;

use crate::context::{self, Route};
use crate::error::problem;

pub(super) fn observe(router: Router) -> Router {
    // Giving the state builds each route once, where axum would do it for each request.
    router.layer(layer_fn(Observed)).with_state(())
}

#[derive(Clone)]
struct Observed(axum::routing::Route);

impl Service<Request> for Observed {
    type Response = Response;
    type Error = Infallible;
    type Future = Observing;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(())) // As a route always is.
    }

    #[inline]
    fn call(&mut self, request: Request) -> Observing {
        if let Some(template) = request.extensions().get::<MatchedPath>() {
            context::with_current(|current| current.route.set(Route::Http(template.clone())));
        }
        Observing {
            route: self.0.call(request),
        }
    }
}

pin_project! {
    struct Observing {
        #[pin]
        route: RouteFuture<Infallible>,
    }
}

impl Future for Observing {
    type Output = Result<Response, Infallible>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Ok(mut response) = ready!(self.project().route.poll(cx));
        if response.status().as_u16() >= 400 {
            problem::adopt_rejection(&mut response);
        }
        Poll::Ready(Ok(response))
    }
}
