//! Gives each value the type that its field asks for, and no sooner.

use figment::value::{Num, Value};
use serde::de::value::{MapAccessDeserializer, SeqDeserializer};
use serde::de::{DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, SeqAccess, Visitor};

use super::error::Error;
use super::notes::{Role, Step};
use super::place::Place;
use crate::layers;
use crate::parse::{self, Parsed};
use crate::secret;

impl Place<'_> {
    /// The text of a single value, which may be printed unless its type is a secret's.
    fn scalar(&mut self) -> Result<String, Error> {
        let text = self.note().value.as_ref().and_then(layers::scalar);
        let text = text.ok_or(Error::invalid("is a list or a table; give a single value"))?;
        if !self.is_secret {
            self.note().role = Role::Plain;
        }
        match text.contains(char::REPLACEMENT_CHARACTER) {
            true => Err(Error::invalid(
                "is not UTF-8; set it again in that encoding",
            )),
            false => Ok(text),
        }
    }

    fn parsed<T>(&mut self, parse: impl FnOnce(&str) -> Parsed<T>) -> Result<T, Error> {
        parse(self.scalar()?.trim()).map_err(Error::Invalid)
    }

    fn is_fraction(&mut self) -> bool {
        matches!(
            self.note().value,
            Some(Value::Num(_, Num::F32(_) | Num::F64(_)))
        )
    }

    fn is_group(&mut self) -> bool {
        matches!(self.note().role, Role::Group(_))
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

impl<'de> Deserializer<'de> for &mut Place<'_> {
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
        let value = self.note().value.clone();
        match (&value, value.as_ref().and_then(layers::scalar)) {
            (Some(Value::Bool(_, switch)), _) => visitor.visit_bool(*switch),
            (Some(Value::Num(..)), Some(text)) if !self.is_fraction() => match text.parse() {
                Ok(number) => visitor.visit_i64(number),
                Err(_) => visitor.visit_u64(text.parse().map_err(serde::de::Error::custom)?),
            },
            (Some(Value::Num(_, number)), _) => visitor.visit_f64(number.to_f64().unwrap_or(0.0)),
            (_, Some(text)) => visitor.visit_string(text),
            (Some(Value::Array(..)), _) => self.deserialize_seq(visitor),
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
        if self.is_fraction() {
            return Err(Error::invalid(
                "is a number where text is wanted; put it in quotes",
            ));
        }
        visitor.visit_string(text)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.note().value.as_ref().is_none_or(layers::is_blank) {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.bind_fields(&[]);
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        if name == secret::MARKER {
            self.is_secret = true;
            if self.note().value.as_ref().is_some_and(layers::is_blank) {
                return Err(Error::invalid("is empty; give it a value"));
            }
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let value = self.note().value.clone();
        let items = match (value.as_ref().and_then(layers::scalar), value) {
            (_, Some(Value::Array(_, items))) => items,
            (Some(text), Some(value)) => {
                let item = |text| Value::String(value.tag(), text);
                parse::list(&text).into_iter().map(item).collect()
            }
            _ => return Err(Error::invalid("is a table; give a list, such as a,b,c")),
        };
        self.bind_items(items);
        visitor.visit_seq(Children::of(self))
    }

    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let value = (&mut *self).deserialize_seq(visitor)?;
        if self.offered().len() > length {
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
        if !self.is_group() {
            let table = self.note().value.as_ref().and_then(layers::table).cloned();
            let advice = "is a group of settings; set each one, with `__` before its name";
            self.bind_entries(table.ok_or(Error::invalid(advice))?);
        }
        visitor.visit_map(Children::of(self))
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
        self.bind_fields(fields);
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if self.note().value.is_some() {
            self.bind_fields(variants);
        }
        if self.is_group() {
            if self.offered().len() != 1 {
                let variants = variants.join(", ");
                return Err(Error::Invalid(format!("set exactly one of {variants}")));
            }
            return visitor.visit_enum(MapAccessDeserializer::new(Children::of(self)));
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

/// The items of a list, or the entries of a table.
struct Children<'a, 'b> {
    parent: &'a mut Place<'b>,
    rest: std::iter::Peekable<std::vec::IntoIter<Step>>,
}

impl<'a, 'b> Children<'a, 'b> {
    fn of(parent: &'a mut Place<'b>) -> Self {
        let rest = parent.offered().into_iter().peekable();
        Self { parent, rest }
    }
}

impl<'de> SeqAccess<'de> for Children<'_, '_> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Error> {
        let read = |step| (self.parent.child(step)).attempt(|child| seed.deserialize(child));
        self.rest.next().map(read).transpose()
    }
}

impl<'de> MapAccess<'de> for Children<'_, '_> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Error> {
        let Some(step @ Step::Key(key)) = self.rest.peek() else {
            return Ok(None);
        };
        let mut entry = self.parent.child(step.clone());
        entry.attempt(|entry| entry.apart(key, |key| seed.deserialize(key).map(Some)))
    }

    fn next_value_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<T::Value, Error> {
        let value = self.next_element_seed(seed)?;
        Ok(value.expect("serde asks for a key before its value"))
    }
}
