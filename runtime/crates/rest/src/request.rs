//! Makes a gRPC call of an HTTP request's path, query and body.

use std::borrow::Cow;

use bosun_context::error::{Error, Result};
use bosun_decoding::{PREFIX, Weight};
use bosun_engine::memory::Charge;
use bytes::Bytes;
use http::header::{self, CONTENT_TYPE, HeaderName, TE};
use http::request::Parts;
use http::{HeaderValue, Method, Request, StatusCode, Version};
use http_body_util::Full;
use percent_encoding::percent_decode_str;
use prost::Message;
use prost_reflect::{DynamicMessage, Value};
use serde_json::de::SliceRead;
use serde_json::value::RawValue;
use serde_path_to_error::Track;

use super::binding::{Binding, Part};
use super::fields;
use super::survey::Survey;
use super::template::Segment;

/// The URL's fields are copied into each message of a stream. The copies may total this many times
/// the body's size.
const MAX_EXPANSION: usize = 8;

/// protobuf allows 100 levels, and one level of JSON takes up to three.
const SAFE_NESTING: usize = 30;

/// These headers describe the HTTP request, and would be wrong for the gRPC call.
const DROPPED: [HeaderName; 6] = [
    header::CONNECTION,
    header::CONTENT_LENGTH,
    header::TRANSFER_ENCODING,
    header::EXPECT,
    HeaderName::from_static("grpc-encoding"),
    HeaderName::from_static("grpc-accept-encoding"),
];

/// `admit` is called with the estimated size of each message, before the message is built from its
/// JSON.
pub(crate) fn to_grpc(
    binding: &Binding,
    mut head: Parts,
    body: Bytes,
    admit: impl Fn(&Weight) -> Result<Option<Charge>>,
) -> Result<Request<tonic::body::Body>> {
    let mut framed = Vec::with_capacity(body.len() + 64);
    let mut add = |mut message: DynamicMessage| {
        set_from_query(binding, &mut message, head.uri.query().unwrap_or_default())?;
        set_from_path(binding, &mut message, head.uri.path())?;
        // The length is filled in afterwards, since measuring a message costs as much as encoding it.
        let start = framed.len() + PREFIX;
        framed.resize(start, 0);
        message.encode_raw(&mut framed);
        let length = u32::try_from(framed.len() - start)?;
        framed[start - 4..start].copy_from_slice(&length.to_be_bytes());
        Ok::<_, Error>(())
    };
    let empty = DynamicMessage::new(binding.rpc.input());
    let is_stream = binding.rpc.is_client_streaming();
    match &binding.body {
        Some(_) if is_stream && body.is_empty() => {}
        Some(part) if part.is_raw(&binding.rpc.input()) => add(raw(empty, part, &head, body))?,
        Some(part) if is_stream || !body.trim_ascii().is_empty() => {
            check_media_type(&head)?;
            let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
            let mut add_json = |json: &[u8]| {
                let (message, _charge) = read(binding, part, json, &admit)?;
                add(message)
            };
            if is_stream {
                let mut size = 0;
                for one in serde_json::Deserializer::from_slice(json).into_iter::<&RawValue>() {
                    // The URL's fields are repeated in each message.
                    size += head
                        .uri
                        .path_and_query()
                        .map_or(0, |url| url.as_str().len());
                    if size > MAX_EXPANSION * body.len() + (1 << 20) {
                        return Err(Error::invalid(
                            "the stream has too many messages for its URL",
                        ));
                    }
                    add_json(one.map_err(malformed)?.get().as_bytes())?;
                }
            } else {
                add_json(json)?;
            }
        }
        _ => add(empty)?,
    }

    (head.method, head.version) = (Method::POST, Version::HTTP_2);
    head.uri = binding.uri.clone();
    for name in DROPPED {
        head.headers.remove(name);
    }
    (head.headers).insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    head.headers
        .insert(TE, HeaderValue::from_static("trailers"));
    let body = tonic::body::Body::new(Full::new(Bytes::from(framed)));
    Ok(Request::from_parts(head, body))
}

fn check_media_type(head: &Parts) -> Result<()> {
    let is_json = |value: &HeaderValue| {
        let text = value.to_str().unwrap_or_default();
        let name = text
            .split(';')
            .next()
            .unwrap_or_default()
            .trim()
            .to_ascii_lowercase();
        name.starts_with("application/") && name.ends_with("json")
    };
    let advice = "send JSON, with `Content-Type: application/json` and no `Content-Encoding`";
    let is_plain =
        (head.headers.get(header::CONTENT_ENCODING)).is_none_or(|name| name == "identity");
    match is_plain && head.headers.get(CONTENT_TYPE).is_none_or(is_json) {
        true => Ok(()),
        false => Err(Error::http(StatusCode::UNSUPPORTED_MEDIA_TYPE, advice)),
    }
}

fn raw(mut message: DynamicMessage, part: &Part, head: &Parts, body: Bytes) -> DynamicMessage {
    let target = match part {
        Part::Whole => &mut message,
        Part::Field(field) => (message.get_field_mut(field).as_message_mut()).expect("an HttpBody"),
    };
    let media_type = head
        .headers
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok());
    target.set_field_by_name(
        "content_type",
        Value::String(media_type.unwrap_or_default().into()),
    );
    target.set_field_by_name("data", Value::Bytes(body));
    message
}

fn read(
    binding: &Binding,
    part: &Part,
    json: &[u8],
    admit: impl Fn(&Weight) -> Result<Option<Charge>>,
) -> Result<(DynamicMessage, Option<Charge>)> {
    let json = match part {
        Part::Whole => Cow::Borrowed(json),
        Part::Field(field) => {
            // The body is parsed as one JSON value first, so that it cannot set the field's
            // siblings.
            let value: &RawValue = serde_json::from_slice(json).map_err(malformed)?;
            serde_json::to_vec(&std::collections::BTreeMap::from([(
                field.json_name(),
                value,
            )]))?
            .into()
        }
    };
    let (input, reader) = (|| binding.rpc.input(), serde_json::Deserializer::from_slice);
    let survey = Survey::take(input(), &mut reader(&json))
        .map_err(|error| locate(&json, error, |json| drop(Survey::take(input(), json))))?;
    let charge = admit(&survey.weight)?;

    let json = survey.respell(&json);
    let mut reader = serde_json::Deserializer::from_slice(&json);
    let message = DynamicMessage::deserialize(input(), &mut reader).map_err(|error| {
        locate(&json, error, |json| {
            drop(DynamicMessage::deserialize(input(), json))
        })
    })?;
    reader.end().map_err(malformed)?;
    // tonic would answer a message that is too deep with INTERNAL.
    if survey.depth > SAFE_NESTING {
        let encoded = message.encode_to_vec();
        drop(message);
        let message = DynamicMessage::decode(input(), &*encoded);
        return Ok((
            message.map_err(|_| Error::invalid("the body is nested too deeply"))?,
            charge,
        ));
    }
    Ok((message, charge))
}

type Tracked<'a, 'b> =
    serde_path_to_error::Deserializer<'b, 'b, &'b mut serde_json::Deserializer<SliceRead<'a>>>;

/// Reads the body again to name the field at fault, since tracking it would slow every request.
#[cold]
fn locate(json: &[u8], error: serde_json::Error, read: impl FnOnce(Tracked<'_, '_>)) -> Error {
    if !error.is_data() {
        return malformed(error);
    }
    let (mut reader, mut track) = (serde_json::Deserializer::from_slice(json), Track::new());
    read(Tracked::new(&mut reader, &mut track));
    let (field, text) = (track.path().to_string(), error.to_string());
    let cause = text
        .rsplit_once(" at line ")
        .map_or(&*text, |(cause, _)| cause);
    let summary = format!("the body is not this method's JSON: {field:.120}: {cause:.200}");
    Error::invalid(summary).with_violation(field, cause)
}

fn malformed(error: serde_json::Error) -> Error {
    // serde's message quotes the value that it could not read, which may be long.
    let mut cause = error.to_string();
    cause.truncate(cause.floor_char_boundary(300));
    Error::invalid(format!("the body is not this method's JSON: {cause}"))
}

fn set_from_query(binding: &Binding, message: &mut DynamicMessage, query: &str) -> Result<()> {
    let mut given = Vec::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let pair = pair.replace('+', " ");
        let (name, value) = pair.split_once('=').unwrap_or((&pair, ""));
        let name = percent_decode_str(name).decode_utf8_lossy();
        let name = name.strip_suffix("[]").unwrap_or(&name);
        let input = binding.rpc.input();
        let outermost = fields::resolve(&input, name.split(['.', '[']).next().unwrap_or(name));
        // Other names may be a proxy's or a cache's.
        if outermost.is_none_or(|field| binding.binds(&field)) {
            continue;
        }
        let unknown = || {
            bad_parameter(
                name,
                "there is no such field, or it is in a list or a map".into(),
            )
        };
        let path = fields::resolve(&input, name).ok_or_else(unknown)?;
        if binding.binds(&path) {
            continue;
        }
        let outcome = match given.contains(&path) {
            true => Err("give it once".into()),
            false => decode(value).and_then(|text| fields::set(message, &path, text)),
        };
        outcome.map_err(|why| bad_parameter(name, why))?;
        given.extend(Some(path).filter(|path| !path.iter().any(|field| field.is_list())));
    }
    Ok(())
}

fn set_from_path(binding: &Binding, message: &mut DynamicMessage, path: &str) -> Result<()> {
    let template = &binding.template;
    let variables = template.variables.iter().zip(&binding.variables);
    for ((variable, fields), text) in variables.zip(template.capture(path)) {
        // In several segments, an escaped slash stays escaped, or it would look like a separator.
        let text = match template.segments[variable.segments.clone()] {
            [Segment::One] => decode(text),
            _ => decode(&text.replace("%2F", "%252F").replace("%2f", "%252f")),
        };
        let outcome = text.and_then(|text| fields::set(message, fields, text));
        outcome.map_err(|why| bad_parameter(&variable.field, why))?;
    }
    Ok(())
}

fn decode(text: &str) -> Result<String, String> {
    let decoded = percent_decode_str(text).decode_utf8();
    Ok(decoded.or(Err("it is not UTF-8"))?.into_owned())
}

fn bad_parameter(name: &str, why: String) -> Error {
    Error::invalid("a parameter is not valid").with_violation(name, why)
}
