//! Asks the service's router where a request would go, without running a layer or a handler.

use std::convert::Infallible;
use std::future::ready;

use axum::Router;
use axum::body::Body;
use axum::extract::{MatchedPath, Request};
use axum::response::Response;
use futures_util::FutureExt;
use http::{Method, Uri};
use tower::layer::layer_fn;
use tower::{Service, service_fn};

pub(super) struct RouteLookup(Router);

#[derive(Clone)]
pub(super) enum Found {
    /// With whether it has a handler for the method.
    Route(MatchedPath, bool),
    /// Below the prefix of a `nest_service`.
    Nested,
    Fallback,
}

impl RouteLookup {
    /// `router` has been given its state.
    pub(super) fn new(router: &Router) -> Self {
        let answer = |request: Request, has_handler| {
            let mut response = Response::<Body>::default();
            let template = request.extensions().get::<MatchedPath>().cloned();
            let found = template.map_or(Found::Nested, |own| Found::Route(own, has_handler));
            response.extensions_mut().insert(found);
            response
        };
        let instead = service_fn(move |request| ready(Ok::<_, Infallible>(answer(request, true))));
        let nothing = service_fn(|_| ready(Ok::<_, Infallible>(Response::<Body>::default())));
        let mut router = router.clone().layer(layer_fn(move |_| nothing));
        if router.has_routes() {
            router = router.route_layer(layer_fn(move |_| instead));
        }
        let router =
            router.method_not_allowed_fallback(async move |request| answer(request, false));
        Self(router.with_state(()))
    }

    pub(super) fn find(&self, method: &Method, uri: &Uri) -> Found {
        let mut request = Request::new(Body::empty());
        (*request.method_mut(), *request.uri_mut()) = (method.clone(), uri.clone());
        let Some(Ok(mut response)) = self.0.clone().call(request).now_or_never() else {
            unreachable!("no route of this router waits or fails");
        };
        response
            .extensions_mut()
            .remove()
            .unwrap_or(Found::Fallback)
    }

    /// For the set-up.
    pub(super) fn find_text(&self, method: &Method, path: &str) -> Found {
        (path.parse()).map_or(Found::Fallback, |uri| self.find(method, &uri))
    }

    /// Whether there is a route with this very template, which is a path that it matches.
    pub(super) fn has(&self, method: Option<&Method>, template: &str) -> bool {
        match self.find_text(method.unwrap_or(&Method::GET), template) {
            Found::Route(own, has_handler) => {
                own.as_str() == template && (has_handler || method.is_none())
            }
            Found::Nested | Found::Fallback => false,
        }
    }

    /// Whether this template is the prefix of a `nest_service`.
    pub(super) fn nests_service_at(&self, template: &str) -> bool {
        let below = format!("{}/-/-/-", template.trim_end_matches('/'));
        self.has(None, template) && matches!(self.find_text(&Method::GET, &below), Found::Nested)
    }

    /// Whether any route or nested service takes requests at or below `prefix`.
    pub(super) fn has_below(&self, prefix: &str) -> bool {
        let is_routed = |path: &str| !matches!(self.find_text(&Method::GET, path), Found::Fallback);
        // axum lists its templates only in its `Debug` form. Were that to change, a rule would be
        // refused, and none let through.
        let is_listed = || format!("{:?}", self.0).contains(&format!("\"{prefix}/"));
        is_routed(prefix) || is_routed(&format!("{prefix}/-")) || is_listed()
    }
}
