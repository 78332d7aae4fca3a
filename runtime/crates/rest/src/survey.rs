//! A first pass over a JSON body, which builds nothing. The pass estimates the decoded size, and
//! checks each number by its text.
//!
//! Whatever else is wrong with the body is left to prost-reflect, which says so better.

use std::borrow::Cow;
use std::fmt;

use bosun_decoding::Weight;
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::numbers::{self, Spelling};

/// How deeply `Any` messages may nest. Each is read twice, by a new parser whose depth limit starts
/// from zero.
const MAX_NESTED_ANY: usize = 8;

#[derive(Default)]
pub(super) struct Survey<'a> {
    pub(super) weight: Weight,
    /// How deeply the body's arrays and objects are nested.
    pub(super) depth: usize,
    open: usize,
    /// The literals that need quotes, in their order.
    to_quote: Vec<&'a str>,
    nested_any: usize,
}

impl<'a> Survey<'a> {
    pub(super) fn take<D: Deserializer<'a>>(
        message: MessageDescriptor,
        json: D,
    ) -> Result<Self, D::Error> {
        let mut survey = Self::default();
        Seed(&mut survey, &Expected::one(Kind::Message(message))).deserialize(json)?;
        Ok(survey)
    }

    fn enter(&mut self) {
        self.open += 1;
        self.depth = self.depth.max(self.open);
    }

    /// The surveyed body, with quotes around the numbers that prost-reflect would otherwise round.
    pub(super) fn respell(&self, json: &'a [u8]) -> Cow<'a, [u8]> {
        if self.to_quote.is_empty() {
            return json.into();
        }
        let (mut respelt, mut done) = (Vec::new(), 0);
        for literal in &self.to_quote {
            let start = literal.as_ptr().addr() - json.as_ptr().addr();
            respelt.extend([&json[done..start], b"\"", literal.as_bytes(), b"\""].concat());
            done = start + literal.len();
        }
        respelt.extend(&json[done..]);
        respelt.into()
    }
}

/// What the contract has at a place in the body.
enum Expected {
    Number(Kind),
    Message(MessageDescriptor),
    Any(MessageDescriptor),
    /// An `Any` that holds a well-known type, whose JSON is under `value`.
    Wrapped(Box<Self>),
    /// The flag says whether the list is packed.
    List(Box<Self>, bool),
    Map(Box<Self>),
    /// A message that JSON writes as a string or a number, such as a `Duration`.
    Primitive(Box<Self>),
    Text,
    /// The text of a `FieldMask`.
    Paths,
    /// Any JSON, of which each value becomes a message, as in a `Struct`.
    Other,
}

impl Expected {
    fn field(field: &FieldDescriptor) -> Self {
        match field.kind() {
            Kind::Message(entry) if field.is_map() => {
                Self::Map(Self::one(entry.map_entry_value_field().kind()).into())
            }
            kind if field.is_list() => Self::List(Self::one(kind).into(), field.is_packed()),
            kind => Self::one(kind),
        }
    }

    fn one(kind: Kind) -> Self {
        let message = match kind {
            Kind::Message(message) => message,
            Kind::Bool | Kind::String | Kind::Bytes | Kind::Enum(_) => return Self::Text,
            number => return Self::Number(number),
        };
        match message.full_name().strip_prefix("google.protobuf.") {
            Some("Any") => Self::Any(message),
            Some("Struct" | "Value" | "ListValue") => Self::Other,
            Some("Duration" | "Timestamp") => Self::Primitive(Self::Text.into()),
            Some("FieldMask") => Self::Primitive(Self::Paths.into()),
            Some(name) if name.ends_with("Value") => match message.get_field_by_name("value") {
                Some(value) => Self::Primitive(Self::field(&value).into()),
                None => Self::Message(message),
            },
            _ => Self::Message(message),
        }
    }

    /// What an `Any` holds.
    fn payload(any: &MessageDescriptor, json: &RawValue) -> Self {
        #[derive(serde::Deserialize)]
        struct Typed {
            #[serde(rename = "@type")]
            url: String,
        }
        let url = serde_json::from_str(json.get()).map_or(String::new(), |own: Typed| own.url);
        let name = url.rsplit('/').next().unwrap_or_default();
        let message = any.parent_pool().get_message_by_name(name);
        match message.map_or(Self::Other, |message| Self::one(Kind::Message(message))) {
            Self::Message(message) => Self::Message(message),
            well_known => Self::Wrapped(well_known.into()),
        }
    }
}

struct Seed<'s, 'a>(&'s mut Survey<'a>, &'s Expected);

impl<'a> DeserializeSeed<'a> for Seed<'_, 'a> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, json: D) -> Result<(), D::Error> {
        let Self(survey, expected) = self;
        if let Expected::Primitive(_) | Expected::Other | Expected::Any(_) = expected {
            survey.weight.messages += 1;
            survey.weight.fields += 1;
        }
        match expected {
            Expected::Primitive(inner) => Seed(survey, inner).deserialize(json),
            Expected::Number(kind) => {
                let text = <&RawValue>::deserialize(json)?.get();
                if text.starts_with(['[', '{']) {
                    return Err(Error::custom("expected a number"));
                }
                let string = text
                    .starts_with('"')
                    .then(|| serde_json::from_str::<String>(text));
                let string = string.transpose().map_err(Error::custom)?;
                let spelling = numbers::check(kind, string.as_deref().unwrap_or(text));
                if spelling.map_err(Error::custom)? == Spelling::Quoted && string.is_none() {
                    survey.to_quote.push(text);
                }
                Ok(())
            }
            Expected::Any(_) if survey.nested_any == MAX_NESTED_ANY => {
                Err(Error::custom("it is nested too deeply"))
            }
            Expected::Any(any) => {
                let json = <&RawValue>::deserialize(json)?;
                survey.nested_any += 1;
                let outcome = json.deserialize_any(Seed(survey, &Expected::payload(any, json)));
                survey.nested_any -= 1;
                outcome.map_err(Error::custom)
            }
            _ => json.deserialize_any(Seed(survey, expected)),
        }
    }
}

/// For a value whose size is counted by the value that contains it.
macro_rules! pass_over {
    ($($visit:ident($($kind:ty)?)),+) => {$(
        fn $visit<E>(self, $(_: $kind)?) -> Result<(), E> {
            Ok(())
        }
    )+};
}

impl<'a> Visitor<'a> for Seed<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    pass_over!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64)
    );

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        if let Expected::Paths = self.1 {
            self.0.weight.fields += text.split(',').count();
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut items: A) -> Result<(), A::Error> {
        let (item, is_packed) = match self.1 {
            Expected::List(item, is_packed) => (&**item, *is_packed),
            _ => (&Expected::Other, false),
        };
        self.0.enter();
        while items.next_element_seed(Seed(self.0, item))?.is_some() {
            match is_packed {
                true => self.0.weight.elements += 1,
                false => self.0.weight.fields += 1,
            }
        }
        self.0.open -= 1;
        Ok(())
    }

    fn visit_map<A: MapAccess<'a>>(self, mut entries: A) -> Result<(), A::Error> {
        let mut is_empty = true;
        self.0.enter();
        while let Some(Key(name)) = entries.next_key()? {
            let field;
            let value = match self.1 {
                Expected::Message(message) => {
                    let found = message.get_field_by_json_name(&name);
                    let found = found.or_else(|| message.get_field_by_name(&name));
                    field = found.as_ref().map_or(Expected::Other, Expected::field);
                    &field
                }
                Expected::Map(value) => value,
                Expected::Wrapped(value) if name == "value" => value,
                _ => &Expected::Other,
            };
            entries.next_value_seed(Seed(self.0, value))?;
            self.0.weight.fields += 1;
            is_empty = false;
        }
        self.0.open -= 1;
        self.0.weight.messages += match self.1 {
            _ if is_empty => 0,
            // A `Struct` is made twice.
            Expected::Other => 2,
            _ => 1,
        };
        Ok(())
    }
}

/// A JSON string, which is borrowed from the body unless it has an escape.
#[derive(serde::Deserialize)]
#[serde(transparent)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);
