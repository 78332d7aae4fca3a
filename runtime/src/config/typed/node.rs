//! The tree of the service's settings, and the marks that deserializing leaves on it.

use std::collections::BTreeMap;

use super::error::Error;
use crate::config::parse::same_word;
use crate::config::problem::closest;
use crate::config::sources::read_text;
use crate::config::tree::{Content, Given, Origin, Scalar};

/// Tried in turn for a bad or missing value, until its type takes one: a number or plain text,
/// a socket address, an IP address, a network, a URL, a duration, a UUID, a time.
const STAND_INS: [&str; 8] = [
    "1",
    "127.0.0.1:1",
    "127.0.0.1",
    "127.0.0.0/8",
    "http://localhost/",
    "1s",
    "00000000-0000-0000-0000-000000000000",
    "2000-01-01T00:00:00Z",
];

pub(super) struct Node {
    pub(super) origin: Origin,
    pub(super) shape: Shape,
    pub(super) privacy: Privacy,
    pub(super) fault: Option<Fault>,
    /// The path that the value was read from, if it came by way of `_FILE`.
    pub(super) mounted: Option<String>,
    stand_ins_used: usize,
}

pub(super) enum Shape {
    Absent,
    Scalar(Scalar),
    List(Vec<Node>),
    Table(BTreeMap<String, Node>),
    /// A table that has been matched to a struct's fields.
    Struct {
        fields: &'static [&'static str],
        known: BTreeMap<String, Node>,
        unknown: BTreeMap<String, Node>,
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

impl From<Given> for Node {
    fn from(given: Given) -> Self {
        let shape = match given.content {
            Content::Scalar(scalar) => Shape::Scalar(scalar),
            Content::List(items) => Shape::List(items.into_iter().map(Self::from).collect()),
            Content::Table(table) => Shape::Table(
                table
                    .into_iter()
                    .map(|(key, given)| (key, given.into()))
                    .collect(),
            ),
        };
        Self::new(given.origin, shape)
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
            stand_ins_used: 0,
        }
    }

    pub(super) fn text(origin: Origin, text: impl Into<String>) -> Self {
        Self::new(origin, Shape::Scalar(Scalar::Text(text.into())))
    }

    /// The text to offer in place of this value, if it is bad or missing.
    pub(super) fn stand_in(&self) -> Option<&'static str> {
        self.fault
            .as_ref()
            .and(STAND_INS.get(self.stand_ins_used).copied())
    }

    /// Whether no stand-in would do, so that later attempts go without this value.
    pub(super) fn is_left_out(&self) -> bool {
        self.stand_ins_used >= STAND_INS.len()
    }

    pub(super) fn children(&self) -> Vec<&Self> {
        match &self.shape {
            Shape::Absent | Shape::Scalar(_) => Vec::new(),
            Shape::List(items) => items.iter().collect(),
            Shape::Table(known) | Shape::Struct { known, .. } => known.values().collect(),
        }
    }

    fn holds_a_fault(&self) -> bool {
        self.fault.is_some() || self.children().into_iter().any(Self::holds_a_fault)
    }

    /// Deserializes this node, and marks on it whatever goes wrong.
    pub(super) fn attempt<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let fault = match read(self) {
            Err(Error::Missing(field)) => match &mut self.shape {
                Shape::Table(known) | Shape::Struct { known, .. } if self.fault.is_none() => {
                    if let Some(present) = known.get(field) {
                        if present.holds_a_fault() {
                            return Err(Error::Stuck);
                        }
                        Fault::Invalid(format!("lacks {field}; set it"))
                    } else {
                        let missing = Self {
                            fault: Some(Fault::Missing),
                            ..Self::new(Origin::Default, Shape::Absent)
                        };
                        known.insert(field.to_owned(), missing);
                        return Err(Error::Retry);
                    }
                }
                _ => Fault::Invalid(format!("lacks {field}; set it")),
            },
            Err(Error::Invalid(advice)) => Fault::Invalid(advice),
            Err(Error::Custom(message)) => Fault::Custom(message),
            outcome => return outcome,
        };
        if self.fault.is_some() {
            self.stand_ins_used += 1;
        } else if self.holds_a_fault() {
            // The complaint may be about a stand-in, so it is not the user's to hear.
            self.stand_ins_used = STAND_INS.len();
        } else {
            self.fault = Some(fault);
            if matches!(self.shape, Shape::Table(_) | Shape::Struct { .. }) {
                self.stand_ins_used = STAND_INS.len();
            }
        }
        Err(Error::Retry)
    }

    /// Matches a table's keys to a struct's `fields`, and reads the files that `_FILE` keys name.
    pub(super) fn bind(&mut self, fields: &'static [&'static str]) {
        let mut unknown = match &mut self.shape {
            Shape::Table(table) => std::mem::take(table),
            // A struct that nothing mentions is not missing itself, though its fields may be.
            Shape::Absent => {
                self.fault = None;
                BTreeMap::new()
            }
            _ => return,
        };
        let mut take = |name: &str| {
            let key = unknown
                .keys()
                .find(|key| *key == name)
                .or_else(|| unknown.keys().find(|key| same_word(key, name)))?;
            unknown.remove(&key.clone())
        };
        let mut known: BTreeMap<_, _> = fields
            .iter()
            .filter_map(|field| Some((field.to_string(), take(field)?)))
            .collect();
        for field in fields {
            if let Some(pointer) =
                take(&format!("{field}_file")).filter(|pointer| !pointer.is_blank())
            {
                let direct = known.remove(*field).filter(|direct| !direct.is_blank());
                known.insert(field.to_string(), pointer.or_direct(direct));
            }
        }
        self.shape = Shape::Struct {
            fields,
            known,
            unknown,
        };
    }

    pub(super) fn is_blank(&self) -> bool {
        matches!(&self.shape, Shape::Scalar(Scalar::Text(text)) if text.trim().is_empty())
    }

    /// Chooses between the file that this node names and a value given directly.
    fn or_direct(mut self, direct: Option<Self>) -> Self {
        if let Some(direct) = direct {
            if std::mem::discriminant(&direct.origin) == std::mem::discriminant(&self.origin) {
                let other = direct.origin.label("");
                self.fault = Some(Fault::Invalid(format!(
                    "{other} is set too; keep one of them"
                )));
                return self;
            } else if direct.origin > self.origin {
                return direct;
            }
        }
        let Shape::Scalar(path) = &self.shape else {
            self.fault = Some(Fault::Invalid("is not a path; name one file".into()));
            return self;
        };
        let path = path.to_string().trim().to_owned();
        match read_text(&path) {
            Ok(text) => {
                let text = text.replace("\r\n", "\n");
                self.shape = Shape::Scalar(Scalar::Text(text.trim_end_matches('\n').to_owned()));
                self.privacy = Privacy::Secret;
                self.mounted = Some(path);
            }
            Err(error) => {
                let advice = format!(
                    "cannot be read: {error}; give the path of a file that holds the value"
                );
                self.fault = Some(Fault::Invalid(advice));
                // A secret put here by mistake would hardly start with a slash.
                if path.starts_with(['/', '.']) {
                    self.mounted = Some(path);
                }
                self.privacy = Privacy::Secret;
            }
        }
        self
    }
}

/// The field that `key` is very probably a misspelling of. Platforms set `APP_*` variables of
/// their own, so a mere likeness, as of `host` to `cost`, is not enough.
pub(super) fn misspelt(key: &str, fields: &'static [&'static str]) -> Option<&'static str> {
    closest(key, fields.iter().copied()).filter(|field| {
        let field = field.to_lowercase();
        strsim::damerau_levenshtein(key, &field) == 1 && strsim::jaro_winkler(key, &field) >= 0.9
    })
}
