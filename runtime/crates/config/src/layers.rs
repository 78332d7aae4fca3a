//! The one tree of settings, which is figment's, and how to read its values as text.
//!
//! figment's own `Env` provider guesses types, so that `007` becomes 7. Here every variable is
//! a provider of its own that yields text.

use figment::value::{Dict, Map, Num, Value};
use figment::{Figment, Metadata, Profile, Provider};

use super::origin::Origin;
use super::parse::{Parsed, same_word};

/// Sources in rising order of precedence.
pub(super) struct Layers {
    figment: Figment,
    origins: Vec<Origin>,
    /// What a document's keys begin with.
    prefix: &'static str,
}

impl Layers {
    pub(super) fn new(prefix: &'static str) -> Self {
        Self {
            figment: Figment::new(),
            origins: Vec::new(),
            prefix,
        }
    }

    pub(super) fn add(&mut self, origin: Origin, values: Dict) {
        let index = self.origins.len();
        self.figment = std::mem::take(&mut self.figment).merge(Layer { index, values });
        self.origins.push(origin);
    }

    pub(super) fn set(&mut self, origin: Origin, keys: &[&str], text: &str) {
        // A Secret made with `echo` ends in a newline that nobody means.
        let text = text.trim_end_matches(['\r', '\n']);
        let values = nest(keys, text, Some(&self.merged())).into_dict();
        self.add(origin, values.unwrap_or_default());
    }

    pub(super) fn merged(&self) -> Dict {
        let root = self.figment.find_value("").ok();
        root.and_then(Value::into_dict).unwrap_or_default()
    }

    /// Where `value`, which is at the dotted `key` of the merged tree, came from.
    pub(super) fn origin(&self, value: &Value, key: &str) -> Origin {
        let layer = self.figment.get_metadata(value.tag());
        match layer.and_then(|layer| layer.name.parse::<usize>().ok()) {
            Some(index) => self.origins[index].at(&format!("{}{key}", self.prefix)),
            None => Origin::Default,
        }
    }
}

/// One source of values. Its name in figment is its place in [`Layers::origins`].
struct Layer {
    index: usize,
    values: Dict,
}

impl Provider for Layer {
    fn metadata(&self) -> Metadata {
        Metadata::named(self.index.to_string())
    }

    fn data(&self) -> figment::Result<Map<Profile, Dict>> {
        Ok(Profile::Default.collect(self.values.clone()))
    }
}

/// Puts `text` under `keys`, spelt as the earlier sources spell them so that it overrides them.
fn nest(keys: &[&str], text: &str, earlier: Option<&Dict>) -> Value {
    let Some((key, rest)) = keys.split_first() else {
        return text.into();
    };
    let known = (earlier.into_iter().flatten()).find(|(known, _)| same_word(known, key));
    let key = known.map_or_else(|| key.to_lowercase(), |(known, _)| known.clone());
    let inner = nest(rest, text, known.and_then(|(_, value)| value.as_dict()));
    Dict::from([(key, inner)]).into()
}

/// A single value as text, or `None` for a list or a table.
pub(super) fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(_, text) => Some(text.clone()),
        Value::Char(_, letter) => Some(letter.to_string()),
        Value::Bool(_, switch) => Some(switch.to_string()),
        Value::Num(_, Num::F32(number)) => Some(number.to_string()),
        Value::Num(_, Num::F64(number)) => Some(number.to_string()),
        Value::Num(_, number) => (number.to_i128().map(|number| number.to_string()))
            .or_else(|| Some(number.to_u128()?.to_string())),
        Value::Empty(..) => Some(String::new()),
        // The TOML crate hands over a date as a table with this one key.
        Value::Dict(_, table) => scalar(table.get("$__toml_private_datetime")?),
        Value::Array(..) => None,
    }
}

/// The entries of a table, or `None` for a single value or a list.
pub(super) fn table(value: &Value) -> Option<&Dict> {
    value.as_dict().filter(|_| scalar(value).is_none())
}

/// The value as it would be written in a variable.
pub(super) fn text(value: &Value) -> Parsed<String> {
    match (value, scalar(value)) {
        (_, Some(text)) => Ok(text.trim().to_owned()),
        (Value::Array(_, items), _) => {
            let items: Parsed<Vec<_>> = items.iter().map(text).collect();
            Ok(items?.join(","))
        }
        _ => Err("is a table; write it as `key = value`".into()),
    }
}

pub(super) fn is_blank(value: &Value) -> bool {
    scalar(value).is_some_and(|text| text.trim().is_empty())
}
