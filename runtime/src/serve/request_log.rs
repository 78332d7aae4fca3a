//! Describes a finished request in its server span and in the access log.
//!
//! Only a request that has one of those keeps its [`RequestLog`]. Neither gets the query string, which
//! often holds secrets.

use std::time::Duration;

use http::header::{HOST, USER_AGENT};
use http::uri::Authority;
use http::{HeaderValue, Method, Request, Uri, Version};
use opentelemetry::KeyValue;

use super::connection::HttpConnection;
use crate::context::RequestContext;
use crate::context::trace::conventions;
use crate::stats::Outcome;

/// A client's text is cut to this in a span, so that a queue of spans has a size.
const MAX_TEXT_BYTES: usize = 1024;

/// What is wanted of a request once its handler has taken it.
pub(super) struct RequestLog {
    method: Method,
    uri: Uri,
    version: Version,
    host: Option<HeaderValue>,
    user_agent: Option<HeaderValue>,
}

/// How a request ended.
pub(super) struct Ending<'a> {
    pub(super) connection: &'a HttpConnection,
    pub(super) context: &'a RequestContext,
    /// Only if the service has it.
    pub(super) route: Option<&'a str>,
    pub(super) outcome: &'a Outcome,
    pub(super) duration: Duration,
}

impl RequestLog {
    #[cold]
    pub(super) fn of<B>(request: &Request<B>) -> Box<Self> {
        Box::new(Self {
            method: request.method().clone(),
            uri: request.uri().clone(),
            version: request.version(),
            host: request.headers().get(HOST).cloned(),
            user_agent: request.headers().get(USER_AGENT).cloned(),
        })
    }

    /// Call it while the request is current, so that the line has its ids.
    #[cold]
    pub(super) fn report(&self, ending: &Ending<'_>) {
        if let Some(span) = ending.context.trace.span() {
            span.rename(span_name(ending));
            span.set(|| self.attributes(ending));
            if let Some(kind) = conventions::error_type(ending.outcome) {
                span.fail(kind);
            }
            span.end();
        }
        if ending.connection.server().settings.access_log {
            self.log(ending);
        }
    }

    fn log(&self, ending: &Ending<'_>) {
        let (status, code) = match ending.outcome {
            Outcome::Http(_, status) => (Some(status.as_u16()), None),
            Outcome::Grpc(code) => (None, Some(conventions::code_name(*code))),
        };
        tracing::info!(
            target: "bosun::access",
            method = self.method.as_str(),
            path = self.uri.path(),
            route = ending.route,
            status,
            code,
            duration_ms = ending.duration.as_micros() as f64 / 1e3,
            peer = %ending.connection.net.peer,
            "request"
        );
    }

    fn attributes(&self, ending: &Ending<'_>) -> Vec<KeyValue> {
        let Ending { connection, .. } = ending;
        let mut all = conventions::labels(ending.route, ending.outcome);
        let mut text = |key: &'static str, value: &str| {
            let value = &value[..value.floor_char_boundary(MAX_TEXT_BYTES)];
            all.push(KeyValue::new(key, value.to_owned()));
        };
        let peer = connection.net.peer.ip().to_string();
        text("request_id", &ending.context.id.to_string());
        text("client.address", &peer);
        text("network.peer.address", &peer);
        if let Some(agent) = self.user_agent.as_ref().and_then(|a| a.to_str().ok()) {
            text("user_agent.original", agent);
        }
        match ending.outcome {
            Outcome::Http(method, _) => {
                let is_tls = connection.tls.is_some();
                text("url.scheme", if is_tls { "https" } else { "http" });
                text("url.path", self.uri.path());
                let version = match self.version {
                    Version::HTTP_10 => "1.0",
                    Version::HTTP_11 => "1.1",
                    _ => "2",
                };
                text("network.protocol.version", version);
                if method.as_str() != self.method {
                    text("http.request.method_original", self.method.as_str());
                }
            }
            Outcome::Grpc(_) if ending.route.is_none() => {
                let method = self.uri.path().trim_start_matches('/');
                text("rpc.method_original", method);
            }
            Outcome::Grpc(_) => {}
        }
        let from_host = || Authority::try_from(self.host.as_ref()?.as_bytes()).ok();
        let server = self.uri.authority().cloned().or_else(from_host);
        if let Some(server) = &server {
            text("server.address", server.host());
        }
        let port = |key, port: u16| KeyValue::new(key, i64::from(port));
        all.push(port("network.peer.port", connection.net.peer.port()));
        let server_port = server.and_then(|server| server.port_u16());
        all.extend(server_port.map(|number| port("server.port", number)));
        all
    }
}

/// Like a label, a name never holds a client's text.
fn span_name(ending: &Ending<'_>) -> String {
    match (ending.outcome, ending.route) {
        (Outcome::Grpc(_), Some(path)) => path.trim_start_matches('/').into(),
        (Outcome::Grpc(_), None) => "grpc".into(),
        (Outcome::Http(method, _), route) => {
            let method = method.as_str().replace("_OTHER", "HTTP");
            route.map_or_else(|| method.clone(), |route| format!("{method} {route}"))
        }
    }
}
