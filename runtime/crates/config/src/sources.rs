//! Layers the service's providers, the file and the environment, with figment, and keeps each
//! value's origin.
//!
//! figment's own `Env` provider guesses types, so that `007` becomes 7. Here every variable is
//! a provider of its own that yields text, and whose name is the variable's.

use std::io;
use std::path::Path;

use figment::providers::{Format, Toml};
use figment::value::{Dict, Map, Value};
use figment::{Figment, Metadata, Profile, Provider};

use super::declared::Declared;
use super::environment::Environment;
use super::files::{read_text, settings_files};
use super::parse::same_word;
use super::problem::Problem;
use super::provider::SettingsProvider;
use super::tree::{Node, Origin, Scalar, Shape, Table};

const MAX_NESTING: usize = 16;

/// Everything that was given, with Bosun's settings apart from the service's.
pub(super) struct Sources {
    pub(super) bosun: Table,
    pub(super) app: Table,
    pub(super) problems: Vec<Problem>,
    pub(super) file_failed: bool,
}

pub(super) fn gather(env: &Environment, declared: &Declared) -> Sources {
    let mut documents = Vec::from_iter(declared.providers.iter().map(SettingsProvider::read));
    documents.extend(env.non_empty("BOSUN_CONFIG_TOML").map(|text| {
        let (key, name) = (String::new(), "BOSUN_CONFIG_TOML".to_owned());
        let values = parse_toml(text).map_err(|advice| Problem::about(&name, advice))?;
        Ok((Origin::Provider { key, name }, values))
    }));
    documents.extend(
        env.non_empty("BOSUN_CONFIG")
            .into_iter()
            .flat_map(read_files),
    );
    let file_failed = documents.iter().any(Result::is_err);

    let (mut bosun, mut app, mut problems) = (Layers::new(""), Layers::new("app."), Vec::new());
    for document in documents {
        let (origin, mut values) = match document {
            Ok(document) => document,
            Err(problem) => {
                problems.push(problem);
                continue;
            }
        };
        match values.remove("app") {
            None => {}
            Some(Value::Dict(_, own)) => app.add(origin.clone(), own),
            Some(_) => problems.push(Problem::about(
                &origin.at("app").label(""),
                "is not a table; write `[app]` on a line above the service's own settings",
            )),
        }
        bosun.add(origin, values);
    }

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

    for (field, alias) in &declared.aliases {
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

fn read_files(path: &str) -> Vec<Result<(Origin, Dict), Problem>> {
    let unreadable = |error: io::Error| {
        format!("cannot be read: {error}; give the path of a TOML file in UTF-8")
    };
    let read = |file: &Path| {
        let path = file.display().to_string();
        let text = read_text(file).map_err(unreadable);
        let values = text.and_then(|text| parse_toml(&text));
        let values = values.map_err(|advice| Problem::new("BOSUN_CONFIG", &path, advice))?;
        let key = String::new();
        Ok((Origin::File { key, path }, values))
    };
    match settings_files(Path::new(path)) {
        Ok(files) => files.iter().map(|file| read(file)).collect(),
        Err(error) => vec![Err(Problem::new("BOSUN_CONFIG", path, unreadable(error)))],
    }
}

fn parse_toml(text: &str) -> Result<Dict, String> {
    // The error's own `Display` quotes the line, which may hold a secret.
    Toml::from_str(text).map_err(|error| {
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

/// Sources in rising order of precedence.
struct Layers {
    figment: Figment,
    origins: Vec<Origin>,
    /// What a document's keys begin with.
    prefix: &'static str,
}

impl Layers {
    fn new(prefix: &'static str) -> Self {
        Self {
            figment: Figment::new(),
            origins: Vec::new(),
            prefix,
        }
    }

    fn add(&mut self, origin: Origin, values: Dict) {
        let layer = Layer {
            index: self.origins.len(),
            values,
        };
        self.figment = std::mem::take(&mut self.figment).merge(layer);
        self.origins.push(origin);
    }

    fn set(&mut self, origin: Origin, keys: &[&str], text: &str) {
        // A Secret made with `echo` ends in a newline that nobody means.
        let text = text.trim_end_matches(['\r', '\n']);
        let values = nest(keys, text, Some(&self.root())).into_dict();
        self.add(origin, values.unwrap_or_default());
    }

    fn root(&self) -> Dict {
        let root = self.figment.find_value("").ok();
        root.and_then(Value::into_dict).unwrap_or_default()
    }

    fn merged(&self) -> Table {
        self.table(self.root(), self.prefix)
    }

    fn table(&self, dict: Dict, prefix: &str) -> Table {
        let node = |(key, value): (String, _)| {
            let node = self.node(value, &format!("{prefix}{key}"));
            (key, node)
        };
        dict.into_iter().map(node).collect()
    }

    fn node(&self, value: Value, key: &str) -> Node {
        let layer = self.figment.get_metadata(value.tag());
        let layer = layer.and_then(|layer| layer.name.parse().ok());
        let origin = self.origins[layer.unwrap_or(0)].at(key);
        // The TOML crate hands over a date as a table with this one key.
        let date = value.find_ref("$__toml_private_datetime").cloned();
        let shape = match date.unwrap_or(value) {
            Value::Dict(_, dict) => Shape::Table(self.table(dict, &format!("{key}."))),
            Value::Array(_, items) => {
                Shape::List(items.into_iter().map(|item| self.node(item, key)).collect())
            }
            Value::Bool(_, switch) => Shape::Scalar(Scalar::Bool(switch)),
            Value::Num(_, number) => {
                let whole = number
                    .to_i128()
                    .or_else(|| number.to_u128()?.try_into().ok());
                let fraction = || Scalar::Float(number.to_f64().unwrap_or(f64::INFINITY));
                Shape::Scalar(whole.map_or_else(fraction, Scalar::Integer))
            }
            Value::Char(_, letter) => Shape::Scalar(Scalar::Text(letter.into())),
            Value::String(_, text) => Shape::Scalar(Scalar::Text(text)),
            Value::Empty(..) => Shape::Scalar(Scalar::Text(String::new())),
        };
        Node::new(origin, shape)
    }
}

/// Puts `text` under `keys`, spelt as the earlier sources spell them so that it overrides them.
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
