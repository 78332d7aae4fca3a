//! One reactor's request durations, by route and outcome.
//!
//! Invariant: no label comes from a client. Routes are templates or methods that the service has.

use std::time::Duration;

use foldhash::HashMap;
use http::{Method, StatusCode};

use super::{Code, Histogram};

/// How a request ended.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// The status is 499 if the client left before there was a response.
    Http(KnownMethod, StatusCode),
    Grpc(Code),
}

/// A standard HTTP method, or `_OTHER`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KnownMethod(u8);

impl KnownMethod {
    const NAMES: [&str; 11] = [
        "GET", "POST", "PUT", "DELETE", "PATCH", "HEAD", "OPTIONS", "CONNECT", "TRACE", "QUERY",
        "_OTHER",
    ];

    pub fn as_str(self) -> &'static str {
        Self::NAMES[usize::from(self.0)]
    }
}

impl From<&Method> for KnownMethod {
    fn from(method: &Method) -> Self {
        Self(match *method {
            Method::GET => 0,
            Method::POST => 1,
            Method::PUT => 2,
            Method::DELETE => 3,
            Method::PATCH => 4,
            Method::HEAD => 5,
            Method::OPTIONS => 6,
            Method::CONNECT => 7,
            Method::TRACE => 8,
            _ if method == "QUERY" => 9,
            _ => 10,
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct RequestStats {
    routes: HashMap<Box<str>, Series>,
    /// Requests that matched no route or method.
    unmatched: Series,
}

type Series = Vec<(Outcome, Histogram)>;

impl RequestStats {
    /// Routes past this many are counted as unmatched.
    const MAX_ROUTES: usize = 2048;

    /// `route` is an HTTP route's template, or a gRPC method's path with its leading slash.
    pub fn record(&mut self, route: Option<&str>, outcome: Outcome, duration: Duration) {
        let has_room = self.routes.len() < Self::MAX_ROUTES;
        let series = match route {
            Some(route) => match self.routes.get_mut(route) {
                Some(series) => series,
                None if has_room => self.routes.entry(route.into()).or_default(),
                None => &mut self.unmatched,
            },
            None => &mut self.unmatched,
        };
        let found = series.iter().position(|(known, _)| *known == outcome);
        let index = found.unwrap_or_else(|| {
            series.push((outcome, Histogram::default()));
            series.len() - 1
        });
        series[index].1.record(duration);
    }

    pub fn has_route(&self, route: &str) -> bool {
        self.routes.contains_key(route)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Option<&str>, &Outcome, &Histogram)> {
        let routes = self.routes.iter().map(|(route, all)| (Some(&**route), all));
        routes
            .chain([(None, &self.unmatched)])
            .flat_map(|(route, all)| all.iter().map(move |(outcome, h)| (route, outcome, h)))
    }
}
