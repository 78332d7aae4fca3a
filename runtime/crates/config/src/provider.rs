//! A figment provider that the service adds as a source of settings.

use std::fmt;
use std::sync::Arc;

use figment::error::Kind;
use figment::value::{Dict, Value};
use figment::{Figment, Provider, Source};

use super::origin::Origin;
use super::problem::Problem;

#[derive(Clone)]
pub struct SettingsProvider {
    name: String,
    load: Arc<dyn Fn() -> Figment + Send + Sync>,
}

impl SettingsProvider {
    pub fn new(provider: impl Provider + Send + Sync + 'static) -> Self {
        let metadata = provider.metadata();
        Self {
            name: match &metadata.source {
                Some(Source::Code(place)) => format!("the code at {place}"),
                Some(source) => format!("{} {source}", metadata.name),
                None => metadata.name.into_owned(),
            },
            load: Arc::new(move || Figment::from(&provider)),
        }
    }

    pub(super) fn read(&self) -> Result<(Origin, Dict), Problem> {
        // Serializing drops the tags, which mean nothing to another figment.
        let values = (self.load)().find_value("").and_then(Value::serialize);
        let values = values.map_err(|error| {
            // A parser's message may go on to quote a value, which may be a secret.
            let cause = match &error.kind {
                Kind::Message(message) => message.split(['\n', '"']).next(),
                _ => None,
            };
            let cause = cause.unwrap_or("it is not a table").trim();
            Problem::about(&self.name, format!("cannot be read: {cause}; correct it"))
        })?;
        let (key, name) = (String::new(), self.name.clone());
        let mut values = Value::into_dict(values).unwrap_or_default();
        remove_nulls(&mut values);
        Ok((Origin::Provider { key, name }, values))
    }
}

/// A null must not replace what an earlier source gave.
fn remove_nulls(values: &mut Dict) {
    values.retain(|_, value| value.to_empty().is_none());
    for value in values.values_mut() {
        if let Value::Dict(_, inner) = value {
            remove_nulls(inner);
        }
    }
}

impl fmt::Debug for SettingsProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
