//! The variables that say where a signal is sent, and how.

use std::path::PathBuf;
use std::time::Duration;

use bosun_engine::pem::Pem;
use bosun_telemetry::settings::{Var, VariableReader, pair};
use http::{HeaderMap, HeaderName, HeaderValue};
use reqwest::Url;

use super::destination::{Batching, Destination, OtlpProtocol, Signal};

const SHARED_ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";

/// An exporter's option: the signal's own, and then the shared one.
fn option(signal: Signal, option: &str) -> [String; 2] {
    let signal = signal.as_str().to_uppercase();
    [
        format!("OTEL_EXPORTER_OTLP_{signal}_{option}"),
        format!("OTEL_EXPORTER_OTLP_{option}"),
    ]
}

pub(super) fn destination(reader: &mut VariableReader<'_>, signal: Signal) -> Option<Destination> {
    let endpoints = option(signal, "ENDPOINT");
    let [has_own, has_shared] = endpoints.each_ref().map(|name| reader.get(name).is_some());
    let asked = exporter(reader, signal);
    // Logs are on stdout already, where most clusters collect them.
    if !asked.unwrap_or(has_own || (has_shared && signal != Signal::Logs)) {
        return None;
    }
    let protocols = [
        ("http/protobuf", OtlpProtocol::Http),
        ("grpc", OtlpProtocol::Grpc),
    ];
    let protocol = reader.first(&option(signal, "PROTOCOL"), |r, var| {
        r.keyword(var, &protocols)
    });
    let protocol = protocol.unwrap_or(OtlpProtocol::Http);
    let url = reader.first(&endpoints, |reader, var| {
        parse_url(reader, signal, protocol, var)
    });
    let url =
        url.or_else(|| parse_url(reader, signal, protocol, &asked.map(|_| local(protocol))?))?;
    let compressions = [("gzip", true), ("none", false)];
    let gzip = reader.first(&option(signal, "COMPRESSION"), |r, var| {
        r.keyword(var, &compressions)
    });
    let timeout = reader.first(&option(signal, "TIMEOUT"), time_limit);
    let processors = reader.first(
        &[format!("{}_EXPORT_TIMEOUT", signal.processor())],
        time_limit,
    );
    Some(Destination {
        signal,
        protocol,
        url,
        gzip: gzip.unwrap_or(false),
        timeout: (timeout.unwrap_or(Duration::from_secs(10)))
            .min(processors.unwrap_or(Duration::MAX)),
        headers: reader
            .first(&option(signal, "HEADERS"), headers)
            .unwrap_or_default(),
        roots: reader.first(&option(signal, "CERTIFICATE"), certificates),
        identity: identity(reader, signal),
        batching: (signal != Signal::Metrics).then(|| batching(reader, signal)),
    })
}

/// Whether `OTEL_<SIGNAL>_EXPORTER` asks for OTLP, if it says anything.
fn exporter(reader: &mut VariableReader<'_>, signal: Signal) -> Option<bool> {
    let var = reader.get(&format!("OTEL_{}_EXPORTER", signal.as_str().to_uppercase()))?;
    // `/metrics` and the log on stdout are there in any case.
    let known: &[_] = match signal {
        Signal::Traces => &["otlp", "none"],
        Signal::Metrics => &["otlp", "prometheus", "none"],
        Signal::Logs => &["otlp", "console", "none"],
    };
    Some(reader.list(&var, known)?.contains(&"otlp"))
}

/// Zero is no limit.
fn time_limit(reader: &mut VariableReader<'_>, var: &Var<'_>) -> Option<Duration> {
    let limit = reader.millis(var, 0)?;
    Some(if limit.is_zero() {
        Duration::MAX
    } else {
        limit
    })
}

fn batching(reader: &mut VariableReader<'_>, signal: Signal) -> Batching {
    let name = |option| [format!("{}_{option}", signal.processor())];
    let delay = reader.first(&name("SCHEDULE_DELAY"), |reader, var| reader.millis(var, 0));
    let usual = Duration::from_secs(if signal == Signal::Logs { 1 } else { 5 });
    let mut size = |option| reader.first(&name(option), |reader, var| reader.number(var, 1, ""));
    Batching {
        delay: delay.unwrap_or(usual),
        queue: size("MAX_QUEUE_SIZE").unwrap_or(u32::MAX),
        batch: size("MAX_EXPORT_BATCH_SIZE").unwrap_or(u32::MAX),
    }
}

fn parse_url(
    reader: &mut VariableReader<'_>,
    signal: Signal,
    how: OtlpProtocol,
    var: &Var<'_>,
) -> Option<Url> {
    let mut text = var.value.to_owned();
    if how == OtlpProtocol::Grpc && !text.contains("://") {
        let insecure =
            reader.first(&option(signal, "INSECURE"), VariableReader::flag) == Some(true);
        text.insert_str(0, if insecure { "http://" } else { "https://" });
    }
    let url = Url::parse(&text).ok();
    let Some(mut url) = url.filter(|url| matches!(url.scheme(), "http" | "https")) else {
        return reader.ignore(var, "use a URL such as http://collector:4318");
    };
    match how {
        OtlpProtocol::Grpc => url.set_path(signal.grpc_path()),
        OtlpProtocol::Http if var.name == SHARED_ENDPOINT => {
            let base = url.path().trim_end_matches('/');
            if Signal::ALL
                .iter()
                .any(|one| base.ends_with(&format!("/v1/{}", one.as_str())))
            {
                reader.warn_about(
                    var,
                    "each signal's path is added to it; leave out /v1/ and the rest",
                );
            }
            url.set_path(&format!("{base}/v1/{}", signal.as_str()));
        }
        OtlpProtocol::Http => {}
    }
    let usual = match (how, url.port()) {
        (OtlpProtocol::Http, Some(4317)) => "grpc",
        (OtlpProtocol::Grpc, Some(4318)) => "http/protobuf",
        _ => return Some(url),
    };
    let name = &var.name;
    reader.warn(format!(
        "{name} has a port that usually needs OTEL_EXPORTER_OTLP_PROTOCOL={usual}"
    ));
    Some(url)
}

fn headers(reader: &mut VariableReader<'_>, var: &Var<'_>) -> Option<HeaderMap> {
    let header = |(name, value): (String, String)| {
        let mut value = HeaderValue::try_from(value).ok()?;
        value.set_sensitive(true);
        Some((HeaderName::try_from(name).ok()?, value))
    };
    let headers = HeaderMap::from_iter(var.items().filter_map(pair).filter_map(header));
    if headers.len() < var.items().count() {
        let remedy = "use name=value,name=value, with %2C for a comma in a value";
        reader.warn_about(var, format_args!("an item is ignored; {remedy}"));
    }
    Some(headers).filter(|headers| !headers.is_empty())
}

/// A file that cannot be used is not ignored, which would change who is trusted. Exports fail
/// until it is mended.
fn check_pem(
    reader: &mut VariableReader<'_>,
    var: &Var<'_>,
    content: &str,
    holds: fn(&Pem) -> bool,
) -> PathBuf {
    match Pem::read(var.value) {
        Ok(pem) if holds(&pem) => {}
        Ok(_) => reader.warn_about(var, format!("holds no {content}; name a PEM file")),
        Err(error) => reader.warn_about(var, format!("{error}; name a PEM file")),
    }
    var.value.into()
}

fn certificates(reader: &mut VariableReader<'_>, var: &Var<'_>) -> Option<PathBuf> {
    Some(check_pem(reader, var, "certificate", |pem| {
        pem.certificates().is_some()
    }))
}

fn identity(reader: &mut VariableReader<'_>, signal: Signal) -> Option<[PathBuf; 2]> {
    let find = |name| {
        option(signal, name)
            .iter()
            .find_map(|name| reader.get(name))
    };
    match ["CLIENT_CERTIFICATE", "CLIENT_KEY"].map(find) {
        [None, None] => None,
        [Some(cert), Some(key)] => Some([
            certificates(reader, &cert)?,
            check_pem(reader, &key, "private key", |pem| {
                pem.private_key().is_some()
            }),
        ]),
        [Some(alone), None] | [None, Some(alone)] => {
            let remedy = "set both OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and _CLIENT_KEY";
            reader.ignore(&alone, remedy)
        }
    }
}

/// The specification's default, for an exporter that is asked for by name.
fn local(protocol: OtlpProtocol) -> Var<'static> {
    Var {
        name: SHARED_ENDPOINT.into(),
        value: match protocol {
            OtlpProtocol::Http => "http://localhost:4318",
            OtlpProtocol::Grpc => "http://localhost:4317",
        },
    }
}
