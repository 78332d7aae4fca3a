//! The command line of `tune`.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use clap::{Arg, ArgAction, ArgGroup, ArgMatches, value_parser};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderName, HeaderValue, Method};

use crate::program;

const MAX_BODY: u64 = 64 << 20;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Options {
    pub(super) requests: RequestOptions,
    pub(super) connections: usize,
    pub(super) duration: Duration,
    pub(super) rounds: usize,
}

/// What the user asked to be sent.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct RequestOptions {
    pub(super) method: Method,
    pub(super) paths: Vec<PathAndQuery>,
    pub(super) headers: HeaderMap,
    pub(super) payload: RequestPayload,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum RequestPayload {
    Http(Bytes),
    /// A gRPC message that is encoded already.
    Protobuf(Bytes),
    /// A gRPC message in protobuf's JSON form.
    Json(String),
}

pub(crate) fn grammar() -> clap::Command {
    let option = |name: &'static str, value: &'static str, help: &'static str| {
        Arg::new(name).long(name).value_name(value).help(help)
    };
    clap::Command::new("tune")
        .about("Measure a service under each thread model, and recommend one")
        .after_help(
            "The service's real set-up and handlers run, many thousands of times.\n\n\
             Examples:\n  \
             cargo tune --path /orders/1\n  \
             cargo tune --path /orders --header 'content-type: application/json' --body @order.json\n  \
             cargo tune --grpc orders.v1.Orders/Get --message '{\"id\": 1}'",
        )
        .args([
            option(
                "path",
                "PATH",
                "An HTTP path, with any query; several take turns",
            )
            .action(ArgAction::Append)
            .value_parser(path),
            option(
                "method",
                "METHOD",
                "The HTTP method [default: GET, or POST with a body]",
            )
            .conflicts_with("grpc")
            .value_parser(|text: &str| text.to_uppercase().parse::<Method>()),
            option(
                "header",
                "NAME: VALUE",
                "A header or gRPC metadata; may be repeated",
            )
            .action(ArgAction::Append),
            option(
                "body",
                "TEXT|@FILE",
                "The HTTP body, or a gRPC message in binary",
            )
            .value_parser(body),
            option(
                "grpc",
                "SERVICE/METHOD",
                "A gRPC method, such as orders.v1.Orders/Get",
            )
            .value_parser(grpc_method),
            option(
                "message",
                "JSON|@FILE",
                "The gRPC message; the service must have reflection",
            )
            .conflicts_with_all(["path", "body"])
            .value_parser(message),
            option(
                "connections",
                "N",
                "Connections, each with one request at a time",
            )
            .default_value("64")
            .value_parser(value_parser!(u16).range(1..=4096)),
            option(
                "duration",
                "TIME",
                "How long each setting is measured in each round",
            )
            .default_value("1s")
            .value_parser(duration),
            option(
                "rounds",
                "N",
                "Rounds; more tell a difference from noise better",
            )
            .default_value("5")
            .value_parser(value_parser!(u16).range(2..=50)),
        ])
        .args(program::arguments())
        .group(
            ArgGroup::new("target")
                .args(["path", "grpc"])
                .required(true),
        )
}

impl Options {
    pub(super) fn from_matches(matches: &ArgMatches) -> Result<Self, String> {
        let body = matches.get_one::<Bytes>("body").cloned();
        let is_grpc = matches.contains_id("grpc");
        let default_method = if is_grpc || body.is_some() {
            Method::POST
        } else {
            Method::GET
        };
        let paths = matches.get_many(if is_grpc { "grpc" } else { "path" });
        // Parsed here, because clap would echo a malformed one, token and all.
        let headers = matches
            .get_many::<String>("header")
            .unwrap_or_default()
            .map(|text| header(text));
        let number = |name| usize::from(*matches.get_one::<u16>(name).expect("it has a default"));
        Ok(Self {
            requests: RequestOptions {
                method: matches.get_one("method").cloned().unwrap_or(default_method),
                paths: paths.unwrap_or_default().cloned().collect(),
                headers: headers.collect::<Option<_>>().ok_or(
                    "a --header is malformed; write it like 'content-type: application/json'",
                )?,
                payload: match matches.get_one::<String>("message") {
                    Some(json) => RequestPayload::Json(json.clone()),
                    None if is_grpc => RequestPayload::Protobuf(body.unwrap_or_default()),
                    None => RequestPayload::Http(body.unwrap_or_default()),
                },
            },
            connections: number("connections"),
            duration: *matches.get_one("duration").expect("it has a default"),
            rounds: number("rounds"),
        })
    }
}

impl fmt::Display for RequestOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let paths: Vec<_> = self.paths.iter().map(PathAndQuery::path).collect();
        match self.payload {
            RequestPayload::Http(_) => write!(f, "{} {}", self.method, paths.join(" and ")),
            _ => write!(f, "gRPC calls to {}", &paths[0][1..]),
        }
    }
}

fn path(text: &str) -> Result<PathAndQuery, &'static str> {
    let path = text.parse().ok().filter(|_| text.starts_with('/'));
    path.ok_or("give a percent-encoded path with no host, such as /orders/1; tune starts the service itself")
}

fn grpc_method(text: &str) -> Result<PathAndQuery, &'static str> {
    // grpcurl takes a dot before the method, too.
    let name = text.trim_start_matches('/');
    name.rsplit_once(['/', '.'])
        .filter(|(service, method)| !service.is_empty() && !method.is_empty())
        .filter(|_| {
            name.chars()
                .all(|c| c.is_ascii_alphanumeric() || "._/".contains(c))
        })
        .and_then(|(service, method)| format!("/{service}/{method}").parse().ok())
        .ok_or("write it like orders.v1.Orders/Get")
}

fn header(text: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = text.split_once(':')?;
    let mut value: HeaderValue = value.trim().parse().ok()?;
    value.set_sensitive(name.trim().eq_ignore_ascii_case("authorization"));
    Some((name.trim().parse().ok()?, value))
}

fn body(text: &str) -> std::io::Result<Bytes> {
    use std::io::{Error, Read};
    let Some(path) = text.strip_prefix('@') else {
        return Ok(text.to_owned().into());
    };
    let mut body = Vec::new();
    if std::fs::File::open(path)?
        .take(MAX_BODY + 1)
        .read_to_end(&mut body)? as u64
        > MAX_BODY
    {
        return Err(Error::other("it is larger than 64MiB"));
    }
    Ok(body.into())
}

fn message(text: &str) -> Result<String, String> {
    let bytes = body(text).map_err(|error| error.to_string())?;
    let json = String::from_utf8(bytes.into()).map_err(|_| "it is not UTF-8")?;
    serde_json::from_str::<serde::de::IgnoredAny>(&json)
        .map_err(|error| format!("it is not JSON: {error}"))?;
    Ok(json)
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let range = Duration::from_millis(10)..=Duration::from_secs(300);
    humantime::parse_duration(text)
        .ok()
        .filter(|duration| range.contains(duration))
        .ok_or("use 10ms to 5m")
}

#[cfg(test)]
mod tests;
