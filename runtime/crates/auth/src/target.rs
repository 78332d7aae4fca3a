//! What an access rule names, and which requests that covers.

use http::Method;
use percent_encoding::percent_decode_str;

#[derive(Debug, PartialEq)]
pub(crate) enum Target {
    /// `/package.Service/Method`, or `/package.Service/`.
    Grpc(String),
    Route(Option<Method>, String),
    /// A path and all below it. The path is stored without its `/*`.
    Below(Option<Method>, String),
}

/// What a request asks for.
#[derive(Clone, Copy)]
pub(crate) enum Resource<'a> {
    Grpc(&'a str),
    Http {
        method: &'a Method,
        path: &'a str,
        route: Option<&'a str>,
    },
}

impl Target {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let (method, path) = match Vec::from_iter(text.split_whitespace())[..] {
            [name] if !name.starts_with('/') => return Ok(Self::grpc(name)),
            [path] => (None, path),
            [method, path] if path.starts_with('/') => {
                let method = method.to_ascii_uppercase().parse();
                (Some(method.or(Err("has no HTTP method"))?), path)
            }
            _ => return Err("is not like `pkg.Service/Method`, `/path` or `GET /path`".into()),
        };
        Ok(match path.strip_suffix("/*") {
            Some(prefix) => Self::Below(method, prefix.into()),
            None => Self::Route(method, path.into()),
        })
    }

    pub(super) fn grpc(name: &str) -> Self {
        let end = if name.contains('/') { "" } else { "/" };
        Self::Grpc(format!("/{name}{end}"))
    }

    pub(super) fn path(&self) -> &str {
        let (Self::Grpc(path) | Self::Route(_, path) | Self::Below(_, path)) = self;
        path
    }

    /// How many segments the target's path has.
    pub(super) fn depth(&self) -> usize {
        self.path().split('/').filter(|one| !one.is_empty()).count()
    }

    pub(crate) fn covers(&self, resource: Resource<'_>) -> bool {
        match (self, resource) {
            (Self::Grpc(own), Resource::Grpc(path)) => {
                own == path || own.ends_with('/') && path.starts_with(own)
            }
            (Self::Route(own, template), Resource::Http { method, route, .. }) => {
                allows(own, method) && route == Some(template)
            }
            (Self::Below(own, prefix), Resource::Http { method, path, .. }) => {
                allows(own, method) && starts_with(path, prefix)
            }
            _ => false,
        }
    }

    /// Whether the target covers the request's path as a file server would normalize it. Otherwise
    /// `/files/%70rivate` or `/files/./private` would get around a rule for `/files/private/*`.
    pub(super) fn covers_normalized(&self, resource: Resource<'_>) -> bool {
        let (Self::Below(own, prefix), Resource::Http { method, path, .. }) = (self, resource)
        else {
            return false;
        };
        let is_normal = !path.contains('%') && !path.contains("//") && !path.contains("/.");
        !is_normal && allows(own, method) && starts_with(&normalize(path), &normalize(prefix))
    }

    /// Whether the target is a route with no method, above the requested route. After
    /// `Router::nest`, a nested router's root cannot be told from such a route.
    pub(super) fn is_parent_of(&self, resource: Resource<'_>) -> bool {
        let (Self::Route(None, own), Resource::Http { path, route, .. }) = (self, resource) else {
            return false;
        };
        let own = own.trim_end_matches('/');
        !own.is_empty()
            && match route {
                Some(route) => (route.strip_prefix(own)).is_some_and(|rest| rest.starts_with('/')),
                None => starts_with(path, own),
            }
    }
}

/// axum gives HEAD to a GET handler.
fn allows(own: &Option<Method>, asked: &Method) -> bool {
    (own.as_ref()).is_none_or(|own| own == asked || (own, asked) == (&Method::GET, &Method::HEAD))
}

/// Compares whole segments. A segment of `prefix` may end in a `{parameter}`.
fn starts_with(path: &str, prefix: &str) -> bool {
    let mut segments = path.split('/');
    prefix.split('/').all(|wanted| {
        segments
            .next()
            .is_some_and(|own| match wanted.split_once('{') {
                Some((start, _)) => own.starts_with(start),
                None => own == wanted,
            })
    })
}

fn normalize(path: &str) -> String {
    let (decoded, mut segments) = (percent_decode_str(path).decode_utf8_lossy(), Vec::new());
    for segment in decoded.split('/') {
        match segment {
            "" | "." => {}
            ".." => _ = segments.pop(),
            _ => segments.push(segment),
        }
    }
    String::from_iter(segments.into_iter().flat_map(|segment| ["/", segment]))
}
