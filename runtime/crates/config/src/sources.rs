//! Gathers the service's providers, the files and the environment, in their order of precedence.

use std::io;
use std::path::Path;

use figment::providers::{Format, Toml};
use figment::value::{Dict, Value};

use super::declared::Declared;
use super::environment::Environment;
use super::files::{read_text, settings_files};
use super::layers::Layers;
use super::origin::Origin;
use super::problem::Problem;
use super::provider::SettingsProvider;
use super::table::{BOSUN_CONFIG, BOSUN_CONFIG_TOML, BOSUN_LOG_FILTER};

const MAX_NESTING: usize = 16;

/// Everything that was given, with Bosun's settings apart from the service's.
pub(super) struct Sources {
    pub(super) bosun: Layers,
    pub(super) app: Layers,
    pub(super) problems: Vec<Problem>,
    pub(super) file_failed: bool,
}

pub(super) fn gather(env: &Environment, declared: &Declared) -> Sources {
    let mut documents = Vec::from_iter(declared.providers.iter().map(SettingsProvider::read));
    documents.extend(env.non_empty(BOSUN_CONFIG_TOML.variable()).map(|text| {
        let (key, name) = (String::new(), BOSUN_CONFIG_TOML.to_string());
        let values = parse_toml(text).map_err(|advice| Problem::about(&name, advice))?;
        Ok((Origin::Provider { key, name }, values))
    }));
    documents.extend(
        env.non_empty(BOSUN_CONFIG.variable())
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
        bosun.set(
            Origin::Alias("RUST_LOG".into()),
            &[&BOSUN_LOG_FILTER.key()],
            filter,
        );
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
        bosun,
        app,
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
        let values =
            values.map_err(|advice| Problem::new(BOSUN_CONFIG.variable(), &path, advice))?;
        let key = String::new();
        Ok((Origin::File { key, path }, values))
    };
    match settings_files(Path::new(path)) {
        Ok(files) => files.iter().map(|file| read(file)).collect(),
        Err(error) => vec![Err(Problem::new(
            BOSUN_CONFIG.variable(),
            path,
            unreadable(error),
        ))],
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
