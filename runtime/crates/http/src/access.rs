//! Lets a request through to its handler only with the token that its route or method needs.

use std::future::poll_fn;
use std::sync::Arc;

use bosun_auth::{Claims, Refusal, Requirement, Resource, Verifier};
use bosun_context::{RequestContext, Route};
use http::header::{ACCESS_CONTROL_REQUEST_METHOD, ORIGIN};
use http::{Method, Request};

use super::api::Auth;
use super::failure::Failure;
use super::handler::{Destination, Handler, Handlers};
use super::request_body::Source;
use super::route_lookup::Found;

impl Handlers {
    pub(super) fn authenticate(
        &mut self,
        request: Request<Source>,
        context: &Arc<RequestContext>,
    ) -> Handler {
        let caller = self.verifier().authenticate(request.headers());
        if !matches!(caller, Err(Refusal::UnknownKey)) {
            return self.authorize(caller, request, context);
        }
        let (mut handlers, context) = (Self::new(&self.connection), Arc::clone(context));
        Handler::Boxed(Box::pin(async move {
            Arc::clone(&handlers.verifier().issuer).refresh().await;
            let caller = handlers.verifier().authenticate(request.headers());
            let mut handler = handlers.authorize(caller, request, &context);
            poll_fn(|cx| handler.poll(cx)).await
        }))
    }

    fn verifier(&self) -> &Verifier {
        let verifier = self.connection.worker.verifier.as_ref();
        verifier.expect("the service asks for tokens")
    }

    fn authorize(
        &mut self,
        caller: Result<Claims, Refusal>,
        mut request: Request<Source>,
        context: &Arc<RequestContext>,
    ) -> Handler {
        let destination = self.destination(&request, context);
        let requirement = self.requirement(&destination, caller.is_ok(), &request, context);
        match requirement.apply(caller) {
            Ok(claims) => claims.map(|claims| request.extensions_mut().insert(claims)),
            Err(refusal) => return Handler::failed(Failure::Error(refusal.into_error())),
        };
        self.call(destination, request, context)
    }

    fn requirement(
        &self,
        destination: &Destination,
        has_token: bool,
        request: &Request<Source>,
        context: &RequestContext,
    ) -> Requirement<'_> {
        let auth = self.connection.server().api.auth.as_ref();
        let Auth { rules, routes, .. } = auth.expect("the service asks for tokens");
        let (method, path) = (request.method(), request.uri().path());
        // A browser sends no token with a preflight. It passes where only a layer can answer it.
        let is_preflight = method == Method::OPTIONS
            && [ORIGIN, ACCESS_CONTROL_REQUEST_METHOD]
                .iter()
                .all(|name| request.headers().contains_key(name));
        match destination {
            Destination::Grpc if is_preflight => Requirement::Public,
            Destination::Grpc if self.connection.server().grpc.is_routed(path) => {
                let template = match routes.find(method, request.uri()) {
                    Found::Route(template, _) => Some(template),
                    Found::Nested | Found::Fallback => None,
                };
                let route = template.as_ref().map(|template| template.as_str());
                rules.requirement(Resource::Http {
                    method,
                    path,
                    route,
                })
            }
            Destination::Grpc => rules.requirement(Resource::Grpc(path)),
            #[cfg(feature = "rest")]
            Destination::Rest(super::transcode::Transcoded::OtherMethod(_)) if is_preflight => {
                Requirement::Public
            }
            #[cfg(feature = "rest")]
            Destination::Rest(found) => {
                rules.requirement(Resource::Grpc(found.binding().grpc_path()))
            }
            Destination::Http if has_token && !rules.has_scoped_routes() => {
                Requirement::Token(Vec::new())
            }
            Destination::Http => {
                if let Some(route) = context.route().filter(|_| !is_preflight) {
                    let route = Some(route);
                    return rules.requirement(Resource::Http {
                        method,
                        path,
                        route,
                    });
                }
                match routes.find(method, request.uri()) {
                    Found::Route(_, false) if is_preflight => Requirement::Public,
                    Found::Route(template, _) => {
                        context.route.set(Route::Http(template.as_str().into()));
                        let route = Some(template.as_str());
                        rules.requirement(Resource::Http {
                            method,
                            path,
                            route,
                        })
                    }
                    Found::Nested | Found::Fallback => rules.requirement(Resource::Http {
                        method,
                        path,
                        route: None,
                    }),
                }
            }
        }
    }
}
