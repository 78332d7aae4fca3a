//! Layers the environment over the file, with figment, and keeps each value's origin.
//!
//! figment's own `Env` provider guesses types, so that `007` becomes 7. Here every variable is
//! a provider of its own that yields text, and whose name is the variable's.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use figment::providers::{Format, Toml};
use figment::value::{Dict, Map, Value};
use figment::{Figment, Metadata, Profile, Provider};

use super::environment::Environment;
use super::parse::same_word;
use super::problem::Problem;
use super::tree::{Content, Given, Origin, Scalar, Table};

const MAX_FILE: u64 = 1 << 20;
const MAX_NESTING: usize = 16;

/// Everything that was given, with Bosun's settings apart from the service's.
pub(super) struct Sources {
    pub(super) bosun: Table,
    pub(super) app: Table,
    pub(super) problems: Vec<Problem>,
    pub(super) file_failed: bool,
}

pub(super) fn gather(env: &Environment, aliases: &[(String, String)]) -> Sources {
    let mut problems = Vec::new();
    let path = env.non_empty("BOSUN_CONFIG");
    let mut file = path
        .map_or(Ok(Dict::new()), read_toml)
        .unwrap_or_else(|advice| {
            problems.push(Problem::new(
                "BOSUN_CONFIG",
                path.unwrap_or_default(),
                advice,
            ));
            Dict::new()
        });
    let file_failed = !problems.is_empty();
    let path = path.unwrap_or_default();

    let app_file = file
        .remove("app")
        .map_or(Some(Dict::new()), Value::into_dict)
        .unwrap_or_else(|| {
            problems.push(Problem::about(
                &format!("{path}: app"),
                "is not a table; write `[app]` on a line above the service's own settings",
            ));
            Dict::new()
        });

    let mut bosun = Layers::new(path, "", file);
    if let Some(filter) = env.non_empty("RUST_LOG") {
        bosun.set(Origin::Alias("RUST_LOG".into()), &["log_filter"], filter);
    }
    for (name, value) in env
        .prefixed("BOSUN_")
        .filter(|(_, value)| !value.trim().is_empty())
    {
        bosun.set(
            Origin::Variable(name.into()),
            &[&name["BOSUN_".len()..]],
            value,
        );
    }

    let mut app = Layers::new(path, "app.", app_file);
    for (field, alias) in aliases {
        for suffix in ["", "_FILE"] {
            let name = format!("{alias}{suffix}");
            if let Some(value) = env.get(&name).filter(|value| !value.is_empty()) {
                let field = format!("{}{suffix}", field.replace('.', "__"));
                app.set(Origin::Alias(name), &nested(&field), value);
            }
        }
    }
    for (name, value) in env.prefixed("APP_") {
        app.set(
            Origin::Variable(name.into()),
            &nested(&name["APP_".len()..]),
            value,
        );
    }

    Sources {
        bosun: bosun.merged(),
        app: app.merged(),
        problems,
        file_failed,
    }
}

fn nested(name: &str) -> Vec<&str> {
    name.splitn(MAX_NESTING, "__").collect()
}

/// Reads a small text file, without its byte order mark.
pub(crate) fn read_text(path: impl AsRef<Path>) -> io::Result<String> {
    let mut file = File::open(path)?.take(MAX_FILE + 1);
    let text = io::read_to_string(&mut file);
    if file.limit() == 0 {
        return Err(io::Error::other("it is larger than 1MiB"));
    }
    Ok(text?.trim_start_matches('\u{feff}').to_owned())
}

fn read_toml(path: &str) -> Result<Dict, String> {
    let text = read_text(path).map_err(|error| {
        format!("cannot be read: {error}; give the path of a TOML file in UTF-8")
    })?;
    // The error's own `Display` quotes the line, which may hold a secret.
    Toml::from_str(&text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        let line = 1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        let culprit = text.get(offset..).and_then(|rest| rest.chars().next());
        let cause = match (culprit, error.message()) {
            // Pasted from a document, it looks just like a space or a quote.
            (Some(c), _) if !c.is_ascii() => format!("retype the character U+{:04X}", u32::from(c)),
            (_, "") => "a control character, or a line that ends in CR alone".to_owned(),
            (_, message) => message.replace('\n', ", "),
        };
        format!("line {line} is not TOML ({cause}); write lines like `idle_timeout = \"90s\"`, with text in quotes")
    })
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

/// Sources in rising order of precedence, starting with the file.
struct Layers {
    figment: Figment,
    origins: Vec<Origin>,
    file: Dict,
}

impl Layers {
    fn new(path: &str, key_prefix: &str, file: Dict) -> Self {
        Self {
            figment: Figment::from(Layer {
                index: 0,
                values: file.clone(),
            }),
            origins: vec![Origin::File {
                key: key_prefix.into(),
                path: path.into(),
            }],
            file,
        }
    }

    fn set(&mut self, origin: Origin, keys: &[&str], text: &str) {
        // A Secret made with `echo` ends in a newline that nobody means.
        let text = text.trim_end_matches(['\r', '\n']);
        let values = nest(keys, text, Some(&self.file))
            .into_dict()
            .unwrap_or_default();
        let layer = Layer {
            index: self.origins.len(),
            values,
        };
        self.figment = std::mem::take(&mut self.figment).merge(layer);
        self.origins.push(origin);
    }

    fn merged(&self) -> Table {
        let root = self.figment.find_value("").ok().and_then(Value::into_dict);
        self.table(root.unwrap_or_default(), "")
    }

    fn table(&self, dict: Dict, prefix: &str) -> Table {
        dict.into_iter()
            .map(|(key, value)| {
                let given = self.given(value, &format!("{prefix}{key}"));
                (key, given)
            })
            .collect()
    }

    fn given(&self, value: Value, key: &str) -> Given {
        let layer = self
            .figment
            .get_metadata(value.tag())
            .and_then(|layer| layer.name.parse().ok());
        let mut origin = self.origins[layer.unwrap_or(0)].clone();
        if let Origin::File { key: prefix, .. } = &mut origin {
            prefix.push_str(key);
        }
        // The TOML crate hands over a date as a table with this one key.
        let value = value
            .find_ref("$__toml_private_datetime")
            .cloned()
            .unwrap_or(value);
        let content = match value {
            Value::Dict(_, dict) => Content::Table(self.table(dict, &format!("{key}."))),
            Value::Array(_, items) => Content::List(
                items
                    .into_iter()
                    .map(|item| self.given(item, key))
                    .collect(),
            ),
            Value::Bool(_, switch) => Content::Scalar(Scalar::Bool(switch)),
            Value::Num(_, figment::value::Num::I64(number)) => {
                Content::Scalar(Scalar::Integer(number))
            }
            Value::Num(_, figment::value::Num::F64(number)) => {
                Content::Scalar(Scalar::Float(number))
            }
            text => Content::Scalar(Scalar::Text(text.into_string().unwrap_or_default())),
        };
        Given { origin, content }
    }
}

/// Puts `text` under `keys`, spelt as the file spells them so that it overrides the file.
fn nest(keys: &[&str], text: &str, file: Option<&Dict>) -> Value {
    let Some((key, rest)) = keys.split_first() else {
        return text.into();
    };
    let known = file
        .into_iter()
        .flatten()
        .find(|(known, _)| same_word(known, key));
    let key = known.map_or_else(|| key.to_lowercase(), |(known, _)| known.clone());
    Dict::from([(
        key,
        nest(rest, text, known.and_then(|(_, value)| value.as_dict())),
    )])
    .into()
}
