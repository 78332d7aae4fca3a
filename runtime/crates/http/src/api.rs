//! What a service offers on the traffic port beyond its routers: REST from its contracts, the rules
//! of access, and their description.

use std::sync::Arc;

use axum::Router;
#[cfg(feature = "auth")]
use bosun_auth::{Access, Issuer, Rules, Target};
use bosun_context::error::Result;
#[cfg(feature = "openapi")]
use bosun_openapi::Supplement;

use super::grpc::Grpc;
use super::route_lookup::RouteLookup;
#[cfg(feature = "rest")]
use super::transcode::Transcoder;

/// What the set-up has asked for.
#[derive(Default)]
pub struct ApiOptions {
    pub keeps_error_bodies: bool,
    /// The service's name and version, if it serves REST.
    #[cfg(feature = "rest")]
    pub rest: Option<(&'static str, &'static str)>,
    #[cfg(feature = "auth")]
    pub auth: Option<(Arc<Issuer>, Access)>,
}

impl ApiOptions {
    pub fn asks_for_tokens(&self) -> bool {
        #[cfg(feature = "auth")]
        return self.auth.is_some();
        #[cfg(not(feature = "auth"))]
        false
    }
}

pub(super) struct Api {
    pub(super) keeps_error_bodies: bool,
    #[cfg(feature = "rest")]
    pub(super) rest: Option<Transcoder>,
    #[cfg(feature = "auth")]
    pub(super) auth: Option<Auth>,
    #[cfg(feature = "openapi")]
    pub(super) supplement: Option<Arc<Supplement>>,
}

#[cfg(feature = "auth")]
pub(super) struct Auth {
    pub(super) issuer: Arc<Issuer>,
    pub(super) rules: Arc<Rules>,
    pub(super) routes: RouteLookup,
}

impl Api {
    /// `http` has been given its state. It gains the documentation if REST needs that.
    #[cfg_attr(not(feature = "rest"), allow(unused_variables))]
    pub(super) fn new(options: ApiOptions, http: &mut Router, grpc: &Grpc) -> Result<Self> {
        #[cfg(feature = "rest")]
        if let Some((name, version)) = options.rest {
            let routes = RouteLookup::new(http);
            if !(bosun_openapi::ROUTES.iter()).any(|route| routes.has(None, route)) {
                *http = (http.clone().merge(bosun_openapi::empty(name, version))).with_state(());
            }
        }
        #[cfg(feature = "rest")]
        let rest = (options.rest)
            .map(|_| Transcoder::new(&grpc.served, http))
            .transpose()?;
        #[cfg(feature = "auth")]
        let auth = options.auth.map(|(issuer, access)| {
            let routes = RouteLookup::new(http);
            let rules = access.resolve(|target, has_scopes| {
                let target = match target {
                    Target::Route(method, path) if has_scopes && routes.nests_service_at(&path) => {
                        Target::Below(method, path.trim_end_matches('/').into())
                    }
                    other => other,
                };
                #[cfg(feature = "rest")]
                rest.iter()
                    .try_for_each(|rest| refuse_rest_route(&target, rest))?;
                check(&target, has_scopes, &routes, grpc).map(|()| target)
            });
            rules.map(|rules| Auth {
                issuer,
                rules: Arc::new(rules),
                routes,
            })
        });
        #[cfg(feature = "auth")]
        let auth = auth.transpose()?;
        #[cfg(all(feature = "auth", feature = "rest"))]
        if let Some((auth, rest)) = auth.as_ref().zip(rest.as_ref()) {
            refuse_rest_route_below(&auth.rules, rest)?;
        }

        #[cfg(feature = "openapi")]
        let mut supplement = None::<Supplement>;
        #[cfg(all(feature = "openapi", feature = "auth"))]
        if let Some(auth) = &auth {
            supplement.get_or_insert_default().rules = Some(Arc::clone(&auth.rules));
        }
        #[cfg(feature = "rest")]
        if let Some(rest) = &rest {
            supplement.get_or_insert_default().add(&rest.table);
        }
        Ok(Self {
            keeps_error_bodies: options.keeps_error_bodies,
            #[cfg(feature = "rest")]
            rest,
            #[cfg(feature = "auth")]
            auth,
            #[cfg(feature = "openapi")]
            supplement: supplement.take().map(Arc::new),
        })
    }
}

/// A rule for a route alone would leave its method's gRPC form as it was.
#[cfg(all(feature = "auth", feature = "rest"))]
fn refuse_rest_route(target: &Target, rest: &Transcoder) -> Result<(), String> {
    for binding in rest.table.bindings() {
        let resource = bosun_auth::Resource::Http {
            method: binding.method.as_ref().unwrap_or(&http::Method::GET),
            path: &binding.example(),
            route: Some(binding.route()),
        };
        if target.covers(resource) {
            let name = &binding.grpc_path()[1..];
            return Err(format!(
                "covers a route of {name}; name that method instead"
            ));
        }
    }
    Ok(())
}

/// The scopes of a path do not reach a REST route below it, which would go unnoticed.
#[cfg(all(feature = "auth", feature = "rest"))]
fn refuse_rest_route_below(rules: &Rules, rest: &Transcoder) -> Result<(), String> {
    use bosun_auth::Resource;

    for binding in rest.table.bindings() {
        let route = Resource::Http {
            method: &http::Method::GET,
            path: &binding.example(),
            route: None,
        };
        if let Some(parent) = rules.parent_of(route, Resource::Grpc(binding.grpc_path())) {
            let name = &binding.grpc_path()[1..];
            return Err(format!(
                "the access rule for {parent:?} does not reach {name}, which has a route below \
                 it; give that method a rule of its own"
            ));
        }
    }
    Ok(())
}

/// Says why the target of an access rule names nothing.
#[cfg(feature = "auth")]
fn check(
    target: &Target,
    has_scopes: bool,
    routes: &RouteLookup,
    grpc: &Grpc,
) -> Result<(), String> {
    match target {
        Target::Grpc(path) if !grpc.serves(path) => Err(
            "names no service that was added, or no method in its descriptors; write it as the \
             contract does, like `package.Service/Method`, or name a service inside a router by its \
             path, like `/package.Service/*`"
                .into(),
        ),
        Target::Route(method, template) if !routes.has(method.as_ref(), template) => Err(
            "names no route; write its template as the router has it, or end a path inside a \
                 nested service with `/*`"
                .into(),
        ),
        // A misspelt prefix would leave its routes to any token.
        Target::Below(_, prefix) if has_scopes && !routes.has_below(prefix) => Err(
            "has no route below it; write the prefix as the router has it, and mount what a \
             fallback serves there with `nest_service`"
                .into(),
        ),
        _ => Ok(()),
    }
}
