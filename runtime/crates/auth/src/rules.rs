//! Which routes and methods are public, and which need scopes.

use super::claims::Claims;
use super::refusal::Refusal;
use super::target::{Resource, Target};

/// The exceptions to "any valid token may call anything", from
/// `App::bearer_tokens`.
///
/// | A target such as | Means |
/// | --- | --- |
/// | `orders.v1.Orders/Cancel` | A gRPC method, and its REST routes |
/// | `orders.v1.Orders` | Every method of that service |
/// | `/orders/{id}`, `DELETE /orders/{id}` | An axum route, by its template |
/// | `/admin/*`, `DELETE /admin/*` | `/admin`, and all below it that axum serves |
///
/// A target that names nothing fails the set-up. A request needs the scopes of every rule that
/// covers it, even if another calls it public.
///
/// Scopes on a service that is mounted with `nest_service` cover all below it. Scopes on a route,
/// with no method named, also cover each route below it that no deeper rule names.
#[derive(Debug, Default)]
pub struct Access(Vec<(String, Option<Vec<String>>)>);

impl Access {
    /// Lets anyone call `target`, with or without a token.
    pub fn public(&mut self, target: &str) -> &mut Self {
        self.0.push((target.into(), None));
        self
    }

    /// Lets only a token with all of `scopes` call `target`.
    pub fn scopes(
        &mut self,
        target: &str,
        scopes: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> &mut Self {
        let mut words = Vec::new();
        for text in scopes {
            words.extend(text.as_ref().split_whitespace().map(String::from));
        }
        self.0.push((target.into(), Some(words)));
        self
    }

    /// `find` is given a target and whether the rule has scopes. `find` returns what the target
    /// names in the service, or why the target names nothing.
    pub(crate) fn resolve(
        self,
        find: impl Fn(Target, bool) -> Result<Target, String>,
    ) -> Result<Rules, String> {
        let resolve = |(text, scopes): (String, Option<Vec<String>>)| {
            let fail = |why: String| format!("the access rule for {text:?} {why}");
            let is_legal = |byte: u8| byte.is_ascii_graphic() && !b"\"\\".contains(&byte);
            if let Some(scope) = scopes.iter().flatten().find(|s| !s.bytes().all(is_legal)) {
                return Err(fail(format!("has {scope:?}, which is not a legal scope")));
            }
            let target = Target::parse(&text).map_err(fail)?;
            // A gRPC method may also be written as in a URL, with a leading slash.
            let as_grpc = Target::grpc(text.trim().trim_start_matches('/'));
            let find = |target| find(target, scopes.is_some());
            let target = find(as_grpc).or_else(|_| find(target)).map_err(fail)?;
            Ok((target, scopes))
        };
        let rules = self.0.into_iter().map(resolve);
        Ok(Rules(rules.collect::<Result<_, _>>()?))
    }
}

pub(crate) struct Rules(Vec<(Target, Option<Vec<String>>)>);

#[derive(Debug, PartialEq)]
pub(crate) enum Requirement<'a> {
    Public,
    /// A token with these scopes.
    Token(Vec<&'a str>),
}

impl Rules {
    pub(crate) fn requirement(&self, resource: Resource<'_>) -> Requirement<'_> {
        let (mut is_public, mut needed, mut deepest) = (false, None::<Vec<&str>>, 0);
        for (target, scopes) in &self.0 {
            if target.covers(resource) || scopes.is_some() && target.covers_normalized(resource) {
                deepest = deepest.max(target.depth());
                match scopes {
                    Some(scopes) => {
                        (needed.get_or_insert_default()).extend(scopes.iter().map(|s| &**s))
                    }
                    None => is_public = true,
                }
            }
        }
        for (target, scopes) in &self.0 {
            if let Some(scopes) = scopes
                && target.is_parent_of(resource)
                && target.depth() >= deepest
            {
                (needed.get_or_insert_default()).extend(scopes.iter().map(|s| &**s));
            }
        }
        match needed {
            None if is_public => Requirement::Public,
            needed => Requirement::Token(needed.unwrap_or_default()),
        }
    }

    /// The path of a rule whose scopes would cover the REST `route` if it were an axum route.
    /// `None` if a rule names the route's gRPC `method`.
    pub(crate) fn parent_of(&self, route: Resource<'_>, method: Resource<'_>) -> Option<&str> {
        let is_named = self.0.iter().any(|(target, _)| target.covers(method));
        let mut scoped = self
            .0
            .iter()
            .filter(|(_, scopes)| scopes.is_some() && !is_named);
        let (parent, _) = scoped.find(|(target, _)| target.is_parent_of(route))?;
        Some(parent.path())
    }

    /// Whether any axum route needs more than a valid token.
    pub(crate) fn has_scoped_routes(&self) -> bool {
        let mut scoped = self.0.iter().filter(|(_, scopes)| scopes.is_some());
        scoped.any(|(target, _)| !matches!(target, Target::Grpc(_)))
    }
}

impl Requirement<'_> {
    /// The claims for the handler, if the request may pass.
    pub(crate) fn apply(&self, caller: Result<Claims, Refusal>) -> Result<Option<Claims>, Refusal> {
        let Self::Token(needed) = self else {
            return Ok(caller.ok());
        };
        let claims = caller?;
        match (needed.iter()).all(|scope| claims.scopes().any(|own| own == *scope)) {
            true => Ok(Some(claims)),
            false => Err(Refusal::Scopes(needed.join(" "))),
        }
    }
}
