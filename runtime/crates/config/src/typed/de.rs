//! Gives each value the type that its field asks for, and no sooner.

use serde::de::value::{MapAccessDeserializer, SeqDeserializer};
use serde::de::{DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, SeqAccess, Visitor};

use super::error::Error;
use crate::parse::{self, Parsed};
use crate::secret;
use crate::tree::{Node, Origin, Privacy, Scalar, Shape, Table};

impl Node {
    /// The text of a single value, whose type has turned out not to be a secret's.
    fn scalar(&mut self) -> Result<String, Error> {
        self.privacy = self.privacy.max(Privacy::Plain);
        match &self.shape {
            Shape::Scalar(Scalar::Text(text)) if text.contains(char::REPLACEMENT_CHARACTER) => Err(
                Error::Invalid("is not UTF-8; set it again in that encoding".into()),
            ),
            Shape::Scalar(scalar) => Ok(scalar.to_string()),
            _ => Err(Error::Invalid(
                "is a list or a table; give a single value".into(),
            )),
        }
    }

    fn parsed<T>(&mut self, parse: impl FnOnce(&str) -> Parsed<T>) -> Result<T, Error> {
        parse(self.scalar()?.trim()).map_err(Error::Invalid)
    }
}

/// A whole number, or a size. The size needs its `B` or `i`: `5m` could as well be minutes.
fn integer(text: &str) -> Option<i128> {
    let size = || {
        parse::size(text)
            .ok()
            .filter(|_| text.ends_with(['B', 'b', 'i']))
    };
    parse::integer(text).or_else(|| size()?.try_into().ok())
}

macro_rules! integers {
    ($($method:ident $visit:ident $type:ty,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit(self.parsed(|text| {
                text.parse().ok().or_else(|| <$type>::try_from(integer(text)?).ok()).ok_or_else(|| {
                    format!("use a whole number from {} to {}", <$type>::MIN, <$type>::MAX)
                })
            })?)
        }
    )*};
}

macro_rules! same_as {
    ($target:ident: $($method:ident($($ignored:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $(_: $ignored,)* visitor: V) -> Result<V::Value, Error> {
            self.$target(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for &mut Node {
    type Error = Error;

    integers! {
        deserialize_i8 visit_i8 i8,
        deserialize_i16 visit_i16 i16,
        deserialize_i32 visit_i32 i32,
        deserialize_i64 visit_i64 i64,
        deserialize_i128 visit_i128 i128,
        deserialize_u8 visit_u8 u8,
        deserialize_u16 visit_u16 u16,
        deserialize_u32 visit_u32 u32,
        deserialize_u64 visit_u64 u64,
        deserialize_u128 visit_u128 u128,
    }

    same_as!(deserialize_f64: deserialize_f32());
    same_as!(deserialize_string: deserialize_str() deserialize_char() deserialize_identifier());
    same_as!(deserialize_string: deserialize_bytes() deserialize_byte_buf());
    same_as!(deserialize_unit: deserialize_unit_struct(&'static str));

    /// The type is not known here (`flatten` and `untagged` look later), so the value stays as
    /// it was given, and hidden.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.shape {
            Shape::Scalar(Scalar::Text(text)) => visitor.visit_str(text),
            Shape::Scalar(Scalar::Integer(number)) => match i64::try_from(*number) {
                Ok(number) => visitor.visit_i64(number),
                Err(_) => visitor.visit_i128(*number),
            },
            Shape::Scalar(Scalar::Float(number)) => visitor.visit_f64(*number),
            Shape::Scalar(Scalar::Bool(switch)) => visitor.visit_bool(*switch),
            Shape::List(_) => self.deserialize_seq(visitor),
            _ => self.deserialize_map(visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(self.parsed(parse::switch)?)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f64(self.parsed(|text| {
            let number = text.parse().ok().filter(|number: &f64| number.is_finite());
            number.ok_or_else(|| "use a number, such as 2 or 0.25".into())
        })?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let text = self.scalar()?;
        // TOML has already read `1.10` as 1.1.
        if matches!(self.shape, Shape::Scalar(Scalar::Float(_))) {
            return Err(Error::Invalid(
                "is a number where text is wanted; put it in quotes".into(),
            ));
        }
        visitor.visit_string(text)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.is_blank() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.bind(&[]);
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        if name == secret::MARKER {
            self.privacy = Privacy::Secret;
            if self.is_blank() {
                return Err(Error::Invalid("is empty; give it a value".into()));
            }
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if let Shape::Scalar(scalar) = &self.shape {
            let item = |text| {
                let mut item = Node::from_text(self.origin.clone(), text);
                item.privacy = self.privacy;
                item
            };
            self.shape = Shape::List(
                parse::list(&scalar.to_string())
                    .into_iter()
                    .map(item)
                    .collect(),
            );
        }
        match &mut self.shape {
            Shape::List(items) => visitor.visit_seq(Items(items.iter_mut())),
            _ => Err(Error::Invalid(
                "is a table; give a list, such as a,b,c".into(),
            )),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let value = (&mut *self).deserialize_seq(visitor)?;
        if self.children().len() > length {
            return Err(Error::Invalid(format!("has too many items; give {length}")));
        }
        Ok(value)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &mut self.shape {
            Shape::Table(known) | Shape::Struct { known, .. } => {
                visitor.visit_map(Entries::new(known))
            }
            _ => Err(Error::Invalid(
                "is a group of settings; set each one, with `__` before its name".into(),
            )),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if name == "Duration" && fields == ["secs", "nanos"] {
            let duration = self.parsed(parse::duration)?;
            let parts = [duration.as_secs(), duration.subsec_nanos().into()];
            return visitor.visit_seq(SeqDeserializer::new(parts.into_iter()));
        }
        self.bind(fields);
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if !matches!(self.shape, Shape::Absent) {
            self.bind(variants);
        }
        if let Shape::Struct { known, .. } = &mut self.shape {
            if known.len() != 1 {
                return Err(Error::Invalid(format!(
                    "set exactly one of {}",
                    variants.join(", ")
                )));
            }
            return visitor.visit_enum(MapAccessDeserializer::new(Entries::new(known)));
        }
        let choices: Vec<_> = variants
            .iter()
            .map(|variant| (*variant, *variant))
            .collect();
        visitor.visit_enum(
            self.parsed(|text| parse::keyword(text, &choices))?
                .into_deserializer(),
        )
    }
}

struct Items<'a>(std::slice::IterMut<'a, Node>);

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Error> {
        let item = self.0.find(|item| !item.is_left_out);
        item.map(|item| item.attempt(|item| seed.deserialize(item)))
            .transpose()
    }
}

struct Entries<'a> {
    rest: std::collections::btree_map::IterMut<'a, String, Node>,
    value: Option<&'a mut Node>,
}

impl<'a> Entries<'a> {
    fn new(table: &'a mut Table) -> Self {
        Self {
            rest: table.iter_mut(),
            value: None,
        }
    }
}

impl<'de> MapAccess<'de> for Entries<'_> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Error> {
        let Some((key, value)) = self.rest.find(|(_, value)| !value.is_left_out) else {
            return Ok(None);
        };
        let key =
            value.attempt(|_| seed.deserialize(&mut Node::from_text(Origin::Default, key)))?;
        self.value = Some(value);
        Ok(Some(key))
    }

    fn next_value_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<T::Value, Error> {
        let value = self
            .value
            .take()
            .expect("serde asks for a key before its value");
        value.attempt(|value| seed.deserialize(value))
    }
}
