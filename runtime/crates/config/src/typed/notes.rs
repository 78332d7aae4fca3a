//! What deserializing has learnt about each value, by the value's path in the tree.

use std::collections::BTreeMap;

use figment::value::Value;

use crate::origin::Origin;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    Key(String),
    Item(usize),
}

/// The keys of a path. A list's items go by the name of the list.
pub(super) fn keys(path: &[Step]) -> Vec<&str> {
    let keys = path.iter().filter_map(|step| match step {
        Step::Key(key) => Some(key.as_str()),
        Step::Item(_) => None,
    });
    keys.collect()
}

#[derive(Default)]
pub(super) struct Notes(pub(super) BTreeMap<Vec<Step>, Note>);

impl Notes {
    /// The notes on `path` and on everything inside it.
    pub(super) fn within(&self, path: &[Step]) -> impl Iterator<Item = (&[Step], &Note)> {
        (self.0.range(path.to_vec()..))
            .map(|(path, note)| (path.as_slice(), note))
            .take_while(move |(inner, _)| inner.starts_with(path))
    }
}

/// It has no `Debug`, because the value may be a secret.
#[derive(Default)]
pub(super) struct Note {
    /// `None` if it was not given.
    pub(super) value: Option<Value>,
    pub(super) origin: Origin,
    pub(super) role: Role,
    /// The path of the file that the value was read from, if it came by way of `_FILE`.
    pub(super) mounted: Option<String>,
    pub(super) fault: Option<Fault>,
    /// It is bad or holds something bad, so deserializing goes on without it.
    pub(super) is_left_out: bool,
    /// It was not given, and the type is offered its absence, to learn what the type needs there.
    pub(super) is_asked_about: bool,
    /// The fields of a struct that serde did not reach, because an earlier one is lacking.
    pub(super) unreached: Option<&'static [&'static str]>,
}

/// What the type took a value for.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Role {
    /// A value is printed only once its type has shown that it is no secret.
    #[default]
    Hidden,
    Plain,
    List,
    /// A map, or a struct with these fields.
    Group(&'static [&'static str]),
    /// A key that is none of its struct's fields.
    Stray,
}

pub(super) enum Fault {
    Missing,
    /// Not given, where it cannot be told whether there is a default.
    PerhapsMissing,
    /// In Bosun's words.
    Invalid(String),
    /// In the words of the setting's own type.
    Custom(String),
}
