//! Values as they were given, each with where it came from, before any has a type.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::parse::Parsed;

/// Where a value came from. A later variant wins over an earlier one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Origin {
    Default,
    /// A default that depends on the host.
    Plan,
    File {
        key: String,
        path: String,
    },
    /// A conventional variable, such as `RUST_LOG` or `DATABASE_URL`.
    Alias(String),
    Variable(String),
}

impl Origin {
    pub(super) fn is_given(&self) -> bool {
        !matches!(self, Self::Default | Self::Plan)
    }

    /// What to call the setting `variable` in a message: whatever the user typed.
    pub(super) fn label(&self, variable: &str) -> String {
        match self {
            Self::Default | Self::Plan => variable.to_owned(),
            Self::File { key, path } => format!("{path}: {key}"),
            Self::Alias(name) | Self::Variable(name) => name.clone(),
        }
    }
}

impl Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::Plan => f.write_str("default, from the plan"),
            Self::File { path, .. } => write!(f, "file {path}"),
            Self::Alias(name) => write!(f, "environment, as {name}"),
            Self::Variable(_) => f.write_str("environment"),
        }
    }
}

/// A value and its origin. It has no `Debug`, because it may be a secret.
#[derive(Clone)]
pub(super) struct Given {
    pub(super) origin: Origin,
    pub(super) content: Content,
}

#[derive(Clone)]
pub(super) enum Content {
    Scalar(Scalar),
    List(Vec<Given>),
    Table(Table),
}

pub(super) type Table = BTreeMap<String, Given>;

/// Only the file has anything but text.
#[derive(Clone)]
pub(super) enum Scalar {
    Text(String),
    Integer(i64),
    Float(f64),
    Bool(bool),
}

impl Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => text.fmt(f),
            Self::Integer(number) => number.fmt(f),
            Self::Float(number) => number.fmt(f),
            Self::Bool(switch) => switch.fmt(f),
        }
    }
}

impl Given {
    /// The value as it would be written in a variable.
    pub(super) fn text(&self) -> Parsed<String> {
        match &self.content {
            Content::Scalar(scalar) => Ok(scalar.to_string().trim().to_owned()),
            Content::List(items) => Ok(items
                .iter()
                .map(Self::text)
                .collect::<Parsed<Vec<_>>>()?
                .join(",")),
            Content::Table(_) => Err("is a table; write it as `key = value`".into()),
        }
    }
}

/// One setting as it took effect: a line of `config`, of `--help` and of the manual.
#[derive(Clone, Debug)]
pub(super) struct Row {
    pub(super) variable: String,
    /// Fit to print.
    pub(super) value: String,
    pub(super) origin: Origin,
    /// Equal for equal values, however they were spelt, and even if they are hidden.
    pub(super) fingerprint: u64,
    /// The value given was bad, so the default stands in.
    pub(super) refused: bool,
    /// The default and the meaning, for Bosun's own settings.
    pub(super) about: Option<(&'static str, &'static str)>,
}

pub(super) fn fingerprint(value: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
