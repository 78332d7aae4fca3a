//! JSON Schemas for protobuf's canonical JSON, with a contract's comments and `buf.validate` rules.

use prost_reflect::{DynamicMessage, FieldDescriptor, FileDescriptor, Kind, MessageDescriptor};
use serde_json::{Map, Value, json};

/// A rule, and the keyword that says the same.
const KEYWORDS: [(&str, &str); 16] = [
    ("minLen", "minLength"),
    ("maxLen", "maxLength"),
    ("len", "minLength"),
    ("len", "maxLength"),
    ("pattern", "pattern"),
    ("gte", "minimum"),
    ("lte", "maximum"),
    ("gt", "exclusiveMinimum"),
    ("lt", "exclusiveMaximum"),
    ("in", "enum"),
    ("const", "const"),
    ("minItems", "minItems"),
    ("maxItems", "maxItems"),
    ("unique", "uniqueItems"),
    ("minPairs", "minProperties"),
    ("maxPairs", "maxProperties"),
];
const FORMATS: [&str; 6] = ["email", "hostname", "ipv4", "ipv6", "uri", "uuid"];

/// The schemas that have been referred to, by their messages' full names.
#[derive(Default)]
pub(super) struct Schemas(pub(super) Map<String, Value>);

impl Schemas {
    pub(super) fn message(&mut self, message: &MessageDescriptor) -> Value {
        let name = message.full_name();
        if let Some(own) = name.strip_prefix("google.protobuf.") {
            return match own {
                "Timestamp" => json!({"type": "string", "format": "date-time"}),
                "Duration" => json!({"type": "string", "pattern": r"^-?[0-9]+(\.[0-9]{1,9})?s$"}),
                "FieldMask" => json!({"type": "string"}),
                "ListValue" => json!({"type": "array", "items": {}}),
                "Value" => json!({}),
                _ => match message
                    .get_field_by_name("value")
                    .filter(|_| own.ends_with("Value"))
                {
                    Some(wrapped) => self.kind(&wrapped.kind()),
                    None => json!({"type": "object"}),
                },
            };
        }
        // A message may contain itself.
        if !self.0.contains_key(name) {
            self.0.insert(name.to_owned(), Value::Null);
            self.0[name] = self.object(message, |_| true);
        }
        json!({"$ref": format!("#/components/schemas/{name}")})
    }

    /// A message with only the `wanted` fields.
    pub(super) fn object(
        &mut self,
        message: &MessageDescriptor,
        wanted: impl Fn(&FieldDescriptor) -> bool,
    ) -> Value {
        let mut schema = json!({"type": "object", "properties": {}, "additionalProperties": false});
        let mut required = Vec::new();
        for field in message.fields().filter(wanted) {
            let mut property = self.field(&field);
            describe(&mut property, &field.parent_file(), field.path());
            schema["properties"][field.json_name()] = property;
            required.extend(is_required(&field).then(|| field.json_name().to_owned()));
        }
        if !required.is_empty() {
            schema["required"] = required.into();
        }
        describe(&mut schema, &message.parent_file(), message.path());
        schema
    }

    pub(super) fn field(&mut self, field: &FieldDescriptor) -> Value {
        let (rules, kind) = (rules(field), field.kind());
        let mut schema = match &kind {
            Kind::Message(entry) if field.is_map() => {
                let values = self.constrained(
                    &entry.map_entry_value_field().kind(),
                    &rules["map"]["values"],
                );
                let mut map = json!({"type": "object", "additionalProperties": values});
                constrain(&mut map, &rules["map"]);
                map
            }
            _ if field.is_list() => {
                let items = self.constrained(&kind, &rules["repeated"]["items"]);
                let mut list = json!({"type": "array", "items": items});
                constrain(&mut list, &rules["repeated"]);
                list
            }
            _ => self.constrained(&kind, &rules),
        };
        if field
            .field_descriptor_proto()
            .options
            .as_ref()
            .is_some_and(|own| own.deprecated())
        {
            schema["deprecated"] = true.into();
        }
        for (behaviour, keyword) in [("OUTPUT_ONLY", "readOnly"), ("INPUT_ONLY", "writeOnly")] {
            if behaves(field, behaviour) {
                schema[keyword] = true.into();
            }
        }
        schema
    }

    fn constrained(&mut self, kind: &Kind, rules: &Value) -> Value {
        let mut schema = self.kind(kind);
        // The rules of these types count bytes, numbers or seconds, which the JSON string does not
        // show.
        let is_visible = |name: &str| {
            !["bytes", "enum", "duration", "timestamp", "any", "fieldMask"].contains(&name)
        };
        if rules.get("ignore").is_none() {
            for (name, own) in rules.as_object().into_iter().flatten() {
                if is_visible(name) {
                    constrain(&mut schema, own);
                }
            }
        }
        schema
    }

    fn kind(&mut self, kind: &Kind) -> Value {
        match kind {
            Kind::Bool => json!({"type": "boolean"}),
            Kind::String => json!({"type": "string"}),
            Kind::Bytes => json!({"type": "string", "format": "byte"}),
            Kind::Float => json!({"type": "number", "format": "float"}),
            Kind::Double => json!({"type": "number", "format": "double"}),
            Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => {
                json!({"type": "integer", "format": "int32"})
            }
            Kind::Uint32 | Kind::Fixed32 => {
                json!({"type": "integer", "minimum": 0, "maximum": u32::MAX})
            }
            // Written as a string, and read from either.
            Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => {
                json!({"type": ["string", "integer"], "format": "int64", "pattern": "^-?[0-9]+$"})
            }
            Kind::Uint64 | Kind::Fixed64 => {
                json!({"type": ["string", "integer"], "format": "uint64", "pattern": "^[0-9]+$", "minimum": 0})
            }
            Kind::Enum(own) if own.full_name() == "google.protobuf.NullValue" => {
                json!({"type": "null"})
            }
            Kind::Enum(own) => {
                let names = Vec::from_iter(own.values().map(|value| value.name().to_owned()));
                json!({"type": "string", "enum": names})
            }
            Kind::Message(message) => self.message(message),
        }
    }
}

fn constrain(schema: &mut Value, rules: &Value) {
    let bound = |names: [&str; 2]| {
        names
            .iter()
            .find_map(|name| number(rules.get(name)?).as_f64())
    };
    // A lower bound above the upper one means "outside", which these keywords cannot say.
    if bound(["gt", "gte"])
        .zip(bound(["lt", "lte"]))
        .is_some_and(|(low, high)| low > high)
    {
        return;
    }
    for (rule, keyword) in KEYWORDS {
        if let Some(value) = rules.get(rule) {
            let is_literal = matches!(keyword, "pattern" | "enum" | "const");
            schema[keyword] = if is_literal {
                value.clone()
            } else {
                number(value)
            };
        }
    }
    if let Some(format) = FORMATS.iter().find(|format| rules[**format] == true) {
        schema["format"] = (*format).into();
    }
}

/// JSON has 64-bit numbers as strings.
fn number(value: &Value) -> Value {
    let parsed = value.as_str().and_then(|text| text.parse().ok());
    parsed.unwrap_or_else(|| value.clone())
}

/// Whether a request without the field would be refused.
pub(super) fn is_required(field: &FieldDescriptor) -> bool {
    let rules = rules(field);
    let forbids_default = |own: &Value| {
        let limit = |name| own.get(name).and_then(|value| number(value).as_f64());
        let least = ["minLen", "len", "minItems", "minPairs", "gte"]
            .into_iter()
            .filter_map(limit);
        least.fold(0.0, f64::max) > 0.0 || limit("gt").is_some_and(|low| low >= 0.0)
    };
    let is_checked = !field.supports_presence() && rules.get("ignore").is_none();
    rules["required"] == true
        || behaves(field, "REQUIRED")
        || is_checked
            && rules
                .as_object()
                .is_some_and(|all| all.values().any(forbids_default))
}

fn rules(field: &FieldDescriptor) -> Value {
    option(field, "buf.validate.field")
}

fn behaves(field: &FieldDescriptor, behaviour: &str) -> bool {
    let listed = option(field, "google.api.field_behavior");
    listed
        .as_array()
        .is_some_and(|all| all.contains(&behaviour.into()))
}

fn option(field: &FieldDescriptor, name: &str) -> Value {
    let options: DynamicMessage = field.options();
    let mut options = serde_json::to_value(options).unwrap_or_default();
    options
        .get_mut(format!("[{name}]"))
        .map(Value::take)
        .unwrap_or_default()
}

/// Gives `target` the comment of what is at `path` in `file`.
pub(super) fn describe(target: &mut Value, file: &FileDescriptor, path: &[i32]) {
    let info = file.file_descriptor_proto().source_code_info.iter();
    let mut locations = info.flat_map(|info| &info.location);
    let found = locations.find(|location| location.path == path);
    let comment = found.and_then(|at| {
        at.leading_comments
            .as_ref()
            .or(at.trailing_comments.as_ref())
    });
    if let Some(comment) = comment {
        let lines = comment
            .lines()
            .map(|line| line.strip_prefix(' ').unwrap_or(line));
        target["description"] = Vec::from_iter(lines).join("\n").trim().into();
    }
}
