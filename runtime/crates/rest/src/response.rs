//! Makes an HTTP response of a gRPC call's.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use bosun_context::error::{Error, Result};
use bosun_context::grpc_headers;
use bosun_decoding::{Deframer, Scanner};
use bosun_engine::memory::{Account, Charge, SMALL_MESSAGE};
use bosun_engine::stats::Code;
use bytes::{Buf, Bytes};
use futures_util::stream;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, StatusCode};
use http_body_util::BodyExt;
use prost_reflect::{DynamicMessage, SerializeOptions, Value};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use tonic::codec::{DecodeBuf, Decoder};
use tonic::{Status, Streaming};

use super::binding::{Binding, Part};
use super::numbers;

pub(crate) async fn from_grpc(
    binding: &Arc<Binding>,
    call: Response,
    account: &Arc<Account>,
) -> Response {
    let (head, body) = call.into_parts();
    // A layer has answered as it would an HTTP request.
    if head.status != StatusCode::OK {
        return Response::from_parts(head, body);
    }
    let mut metadata = head.headers;
    let outcome = match check(&metadata) {
        Ok(()) if binding.rpc.is_server_streaming() => {
            Ok(events(Arc::clone(binding), body, Arc::clone(account)))
        }
        Ok(()) => unary(binding, body, &mut metadata, account).await,
        Err(error) => Err(error),
    };
    let mut response = outcome.into_response();
    metadata.remove(bosun_context::error::HTTP_STATUS);
    for (name, value) in &metadata {
        if !name.as_str().starts_with("grpc-") && name != CONTENT_TYPE && name != CONTENT_LENGTH {
            response.headers_mut().append(name, value.clone());
        }
    }
    response
}

fn check(headers: &HeaderMap) -> Result<()> {
    let failed = grpc_headers::code(headers).is_some_and(|code| code != Code::Ok);
    match failed.then(|| Status::from_header_map(headers)).flatten() {
        Some(status) => Err(Error::from_status(&status)),
        None => Ok(()),
    }
}

async fn unary(
    binding: &Binding,
    body: Body,
    metadata: &mut HeaderMap,
    account: &Arc<Account>,
) -> Result<Response> {
    let collected = body.collect().await?;
    if let Some(trailers) = collected.trailers() {
        let own = trailers
            .iter()
            .filter(|(name, _)| !name.as_str().starts_with("grpc-"));
        metadata.extend(own.map(|(name, value)| (name.clone(), value.clone())));
        check(trailers)?;
    }
    let (mut encoded, mut deframer) = (collected.to_bytes(), Deframer::default());
    encoded.advance(deframer.advance(&encoded));
    if deframer.size().is_none() || deframer.is_compressed() {
        return Err(Error::internal("the method gave no uncompressed message"));
    }
    let _charge = charge(binding, &encoded, account).await;
    let message = DynamicMessage::decode(binding.rpc.output(), encoded)?;
    if binding.response_body.is_raw(&binding.rpc.output()) {
        return raw(&binding.response_body, &message);
    }
    let media_type = HeaderValue::from_static("application/json");
    let mut response = Response::new(json(&binding.response_body, &message)?.into());
    response.headers_mut().insert(CONTENT_TYPE, media_type);
    Ok(response)
}

/// Charges for the `DynamicMessage` that a response is about to become. A message that the budget
/// could never hold is sent uncharged, since the method has already run and chose the size.
async fn charge(binding: &Binding, encoded: &[u8], account: &Arc<Account>) -> Option<Charge> {
    let mut scanner = Scanner::new(binding.output.1, encoded.len());
    scanner.feed(&binding.output.0, encoded);
    let bytes = scanner.weight.dynamic();
    match bytes > SMALL_MESSAGE && account.budget().could_hold(bytes) {
        true => Some(account.charge_in_turn(bytes).await),
        false => None,
    }
}

fn raw(part: &Part, message: &DynamicMessage) -> Result<Response> {
    let inner = match part {
        Part::Whole => None,
        Part::Field(field) => Some(message.get_field(field)),
    };
    let message = inner
        .as_deref()
        .and_then(Value::as_message)
        .unwrap_or(message);
    let [media_type, data] = ["content_type", "data"].map(|name| message.get_field_by_name(name));
    let data = data.as_deref().and_then(Value::as_bytes).cloned();
    let mut response = data.unwrap_or_default().into_response();
    if let Some(name) = media_type
        .as_deref()
        .and_then(Value::as_str)
        .filter(|name| !name.is_empty())
    {
        response.headers_mut().insert(CONTENT_TYPE, name.parse()?);
    }
    Ok(response)
}

fn json(part: &Part, message: &DynamicMessage) -> Result<String> {
    let Part::Field(field) = part else {
        return to_string(message);
    };
    let value = message.get_field(field);
    if let Some(inner) = value.as_message() {
        return to_string(inner);
    }
    // prost-reflect can serialise only a whole message, and by default omits a field that has its
    // default value.
    let options = SerializeOptions::new().skip_default_fields(message.has_field(field));
    let whole = to_string(&Serialized(message, options))?;
    let fields: HashMap<String, &RawValue> = serde_json::from_str(&whole)?;
    Ok(fields
        .get(field.json_name())
        .map_or("null", |own| own.get())
        .to_owned())
}

struct Serialized<'a>(&'a DynamicMessage, SerializeOptions);

impl Serialize for Serialized<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize_with_options(serializer, &self.1)
    }
}

fn to_string(message: &impl Serialize) -> Result<String> {
    let text = serde_json::to_string(message)?;
    // A `null` may stand for a wrapper type's NaN or infinity.
    if text.contains("null") {
        let mut value = serde_value::to_value(message)?;
        if numbers::name_non_finite(&mut value) {
            return Ok(serde_json::to_string(&value)?);
        }
    }
    Ok(text)
}

/// An event for each message. A failure is a last event called `error`, with a problem document.
fn events(binding: Arc<Binding>, body: Body, account: Arc<Account>) -> Response {
    let messages = Streaming::new_response(Undecoded, body, StatusCode::OK, None, Some(usize::MAX));
    let next = async |state: Option<(Arc<Binding>, Streaming<Bytes>, Arc<Account>)>| {
        let (binding, mut messages, account) = state?;
        let message = messages.message().await.transpose()?;
        let encoded = message.as_deref().unwrap_or_default();
        let _charge = charge(&binding, encoded, &account).await;
        let data = message
            .map_err(|status| Error::from_status(&status))
            .and_then(|bytes| {
                let message = DynamicMessage::decode(binding.rpc.output(), bytes)?;
                json(&binding.response_body, &message)
            });
        let (event, state) = match data {
            Ok(data) => (
                Event::default().data(data),
                Some((binding, messages, account)),
            ),
            Err(error) => (
                Event::default().event("error").data(error.into_json()),
                None,
            ),
        };
        Some((Ok::<_, Infallible>(event), state))
    };
    let events = stream::unfold(Some((binding, messages, account)), next);
    Sse::new(events)
        .keep_alive(KeepAlive::default())
        .into_response()
}

struct Undecoded;

impl Decoder for Undecoded {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, message: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(message.copy_to_bytes(message.remaining())))
    }
}
