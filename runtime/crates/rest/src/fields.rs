//! Sets a message's fields from the text of a path or a query.

use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, Value};
use serde_json::json;

use super::numbers;

/// A message may contain itself, and a client would choose the depth.
pub(super) const MAX_DEPTH: usize = 16;

pub(super) const HTTP_BODY: &str = "google.api.HttpBody";

/// The fields along `a.b.c`, by their own names or their JSON names.
pub(super) fn resolve(message: &MessageDescriptor, path: &str) -> Option<Vec<FieldDescriptor>> {
    let mut fields = Vec::<FieldDescriptor>::new();
    for name in path.split('.') {
        let parent = match fields.last() {
            None => message.clone(),
            Some(field) if field.is_list() || field.is_map() || fields.len() == MAX_DEPTH => {
                return None;
            }
            Some(field) => field.kind().as_message()?.clone(),
        };
        let field = parent.get_field_by_json_name(name);
        fields.push(field.or_else(|| parent.get_field_by_name(name))?);
    }
    Some(fields)
}

/// Whether JSON writes a value of this field as a string, a number or a boolean.
pub(super) fn is_primitive(field: &FieldDescriptor) -> bool {
    let Kind::Message(message) = field.kind() else {
        return true;
    };
    let name = message.full_name().strip_prefix("google.protobuf.");
    name.is_some_and(|name| {
        matches!(name, "Timestamp" | "Duration" | "FieldMask")
            || name.ends_with("Value") && !matches!(name, "Value" | "ListValue")
    })
}

/// Sets the last of `fields`, or adds to it if it is repeated.
pub(super) fn set(
    mut message: &mut DynamicMessage,
    fields: &[FieldDescriptor],
    text: String,
) -> Result<(), String> {
    let (last, parents) = fields.split_last().expect("a path names a field");
    for parent in parents {
        check_oneof(message, parent)?;
        let inner = message.get_field_mut(parent).as_message_mut();
        message = inner.expect("`resolve` passes through messages only");
    }
    check_oneof(message, last)?;
    let value = parse(last, text)?;
    match last.is_list() {
        true => (message.get_field_mut(last).as_list_mut())
            .expect("it is a list")
            .push(value),
        false => message.set_field(last, value),
    }
    Ok(())
}

fn check_oneof(message: &DynamicMessage, field: &FieldDescriptor) -> Result<(), String> {
    let Some(oneof) = field.containing_oneof() else {
        return Ok(());
    };
    match (oneof.fields()).find(|other| other != field && message.has_field(other)) {
        Some(other) => Err(format!("give either this or {}", other.json_name())),
        None => Ok(()),
    }
}

/// Parses the text as canonical JSON would parse a string with that content.
fn parse(field: &FieldDescriptor, text: String) -> Result<Value, String> {
    if !is_primitive(field) {
        return Err("this is a message or a map, which text cannot give".into());
    }
    let value = match field.kind() {
        Kind::String => return Ok(Value::String(text)),
        Kind::Enum(_) => text
            .parse::<i32>()
            .map_or_else(|_| json!(text), |n| json!(n)),
        kind if is_bool(&kind) => match &*text.to_ascii_lowercase() {
            "true" | "1" => json!(true),
            "false" | "0" => json!(false),
            _ => return Err("give true or false".into()),
        },
        kind => {
            let wrapped = kind
                .as_message()
                .and_then(|own| own.get_field_by_name("value"));
            numbers::check(&wrapped.map_or(kind, |value| value.kind()), &text)?;
            json!(text)
        }
    };
    let value = if field.is_list() {
        json!([value])
    } else {
        value
    };
    let object = json!({ field.json_name(): value });
    let parent = DynamicMessage::deserialize(field.parent_message().clone(), object);
    let parent = parent.map_err(|error| error.to_string())?;
    Ok(match parent.get_field(field).into_owned() {
        Value::List(mut one) => one.remove(0),
        value => value,
    })
}

fn is_bool(kind: &Kind) -> bool {
    let wrapper = kind.as_message().map(MessageDescriptor::full_name);
    *kind == Kind::Bool || wrapper == Some("google.protobuf.BoolValue")
}
