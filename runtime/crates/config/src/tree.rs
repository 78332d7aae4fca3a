//! The tree of values as they were given, each with where it came from.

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
    /// One of the service's own figment providers.
    Provider {
        key: String,
        name: String,
    },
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

    /// Whether it has keys and tables, as opposed to variables.
    pub(super) fn is_document(&self) -> bool {
        matches!(self, Self::Provider { .. } | Self::File { .. })
    }

    /// The same source, at one of its keys.
    pub(super) fn at(&self, place: &str) -> Self {
        let mut origin = self.clone();
        if let Self::Provider { key, .. } | Self::File { key, .. } = &mut origin {
            place.clone_into(key);
        }
        origin
    }

    /// What to call the setting `variable` in a message: whatever the user typed.
    pub(super) fn label(&self, variable: &str) -> String {
        match self {
            Self::Default | Self::Plan => variable.to_owned(),
            Self::File { key, path: name } | Self::Provider { key, name } => {
                format!("{name}: {key}")
            }
            Self::Alias(name) | Self::Variable(name) => name.clone(),
        }
    }
}

impl Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::Plan => f.write_str("default, from the plan"),
            Self::Provider { name, .. } => f.write_str(name),
            Self::File { path, .. } => write!(f, "file {path}"),
            Self::Alias(name) => write!(f, "environment, as {name}"),
            Self::Variable(_) => f.write_str("environment"),
        }
    }
}

/// A value, its origin, and the marks that deserializing leaves on it. It has no `Debug`, because
/// it may be a secret.
pub(super) struct Node {
    pub(super) origin: Origin,
    pub(super) shape: Shape,
    pub(super) privacy: Privacy,
    pub(super) fault: Option<Fault>,
    /// The path that the value was read from, if it came by way of `_FILE`.
    pub(super) mounted: Option<String>,
    /// It is bad or holds something bad, so deserializing goes on without it.
    pub(super) is_left_out: bool,
}

pub(super) enum Shape {
    Absent,
    Scalar(Scalar),
    List(Vec<Node>),
    Table(Table),
    /// A table that has been matched to a struct's fields.
    Struct {
        fields: &'static [&'static str],
        known: Table,
        unknown: Table,
    },
}

/// A value is printed only once its type has shown that it is no secret.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Privacy {
    Unknown,
    Plain,
    Secret,
}

pub(super) enum Fault {
    Missing,
    /// In Bosun's words.
    Invalid(String),
    /// In the words of the setting's own type.
    Custom(String),
}

pub(super) type Table = BTreeMap<String, Node>;

/// A variable is always text.
#[derive(Clone)]
pub(super) enum Scalar {
    Text(String),
    Integer(i128),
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

impl Node {
    pub(super) fn new(origin: Origin, shape: Shape) -> Self {
        Self {
            origin,
            shape,
            privacy: Privacy::Unknown,
            fault: None,
            mounted: None,
            is_left_out: false,
        }
    }

    pub(super) fn from_text(origin: Origin, text: impl Into<String>) -> Self {
        Self::new(origin, Shape::Scalar(Scalar::Text(text.into())))
    }

    /// The value as it would be written in a variable.
    pub(super) fn text(&self) -> Parsed<String> {
        match &self.shape {
            Shape::Absent => Ok(String::new()),
            Shape::Scalar(scalar) => Ok(scalar.to_string().trim().to_owned()),
            Shape::List(items) => Ok(items
                .iter()
                .map(Self::text)
                .collect::<Parsed<Vec<_>>>()?
                .join(",")),
            Shape::Table(_) | Shape::Struct { .. } => {
                Err("is a table; write it as `key = value`".into())
            }
        }
    }

    pub(super) fn children(&self) -> Vec<&Self> {
        match &self.shape {
            Shape::Absent | Shape::Scalar(_) => Vec::new(),
            Shape::List(items) => items.iter().collect(),
            Shape::Table(known) | Shape::Struct { known, .. } => known.values().collect(),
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
