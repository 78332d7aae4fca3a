//! What a request is for.

use std::sync::{Arc, OnceLock};

use http::uri::PathAndQuery;

#[derive(Clone, Debug)]
pub enum Route {
    /// A template, such as `/orders/{id}`.
    Http(Arc<str>),
    /// The path that the client sent, which may name no method of the service.
    Grpc(PathAndQuery),
    /// A named listener.
    Listener(Arc<str>),
    /// A message's handler, or a command.
    Task(Arc<str>),
}

impl Route {
    pub(crate) fn as_str(&self) -> &str {
        match self {
            Self::Http(name) | Self::Listener(name) | Self::Task(name) => name,
            Self::Grpc(path) => path.path(),
        }
    }
}

/// Set once. Most routes are known from the start, and filling a `OnceLock` costs as much as finding one.
#[derive(Clone, Debug, Default)]
pub struct RouteSlot {
    known: Option<Route>,
    found: OnceLock<Route>,
}

impl RouteSlot {
    pub fn new(known: Option<Route>) -> Self {
        let found = OnceLock::new();
        Self { known, found }
    }

    pub fn get(&self) -> Option<&Route> {
        self.known.as_ref().or_else(|| self.found.get())
    }

    /// Only the first route counts.
    pub fn set(&self, route: Route) {
        let _ = self.found.set(route);
    }
}
