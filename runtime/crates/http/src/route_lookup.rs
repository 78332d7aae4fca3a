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

/// A copy of a router in which every route only reports that it matched.
pub struct RouteLookup(Router);

/// Where a router would send a request.
#[derive(Clone)]
pub enum Found {
    /// A route's template, and whether the route has a handler for the request's method.
    Route(MatchedPath, bool),
    /// Below the prefix of a `nest_service`.
    Nested,
    /// No route matches.
    Fallback,
}

impl RouteLookup {
    /// `router` has been given its state.
    pub fn new(router: &Router) -> Self {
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

    /// Where a request with this method and URI would go.
    pub fn find(&self, method: &Method, uri: &Uri) -> Found {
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

    /// As [`find`](Self::find), for a path that has not been parsed.
    pub fn find_text(&self, method: &Method, path: &str) -> Found {
        (path.parse()).map_or(Found::Fallback, |uri| self.find(method, &uri))
    }

    /// Whether a route has exactly this template. A template is itself a path that its route matches.
    pub fn has(&self, method: Option<&Method>, template: &str) -> bool {
        match self.find_text(method.unwrap_or(&Method::GET), template) {
            Found::Route(own, has_handler) => {
                own.as_str() == template && (has_handler || method.is_none())
            }
            Found::Nested | Found::Fallback => false,
        }
    }

    /// Whether this template is the prefix of a `nest_service`.
    pub fn nests_service_at(&self, template: &str) -> bool {
        let below = format!("{}/-/-/-", template.trim_end_matches('/'));
        self.has(None, template) && matches!(self.find_text(&Method::GET, &below), Found::Nested)
    }

    /// Whether any route or nested service takes requests at or below `prefix`.
    pub fn has_below(&self, prefix: &str) -> bool {
        let is_routed = |path: &str| !matches!(self.find_text(&Method::GET, path), Found::Fallback);
        is_routed(prefix)
            || is_routed(&format!("{prefix}/-"))
            || self.has_template_prefix(&format!("{prefix}/"))
    }

    /// Whether any route's template starts with this text.
    pub fn has_template_prefix(&self, text: &str) -> bool {
        // axum lists its templates only in its `Debug` form. If that form changes, a valid set-up
        // fails, and no request gets past an access rule.
        format!("{:?}", self.0).contains(&format!("\"{text}"))
    }
}
