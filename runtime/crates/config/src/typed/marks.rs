//! Matches the tree to the service's type, and marks on it what is wrong.

use std::collections::BTreeMap;

use super::error::Error;
use crate::files::read_text;
use crate::parse::same_word;
use crate::problem::closest;
use crate::tree::{Fault, Node, Origin, Privacy, Scalar, Shape};

impl Node {
    fn holds_a_fault(&self) -> bool {
        self.fault.is_some() || self.children().into_iter().any(Self::holds_a_fault)
    }

    fn refuse(&mut self, advice: String) {
        (self.fault, self.is_left_out) = (Some(Fault::Invalid(advice)), true);
    }

    /// Deserializes this node, and marks on it whatever goes wrong.
    pub(super) fn attempt<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let fault = match read(self) {
            Err(Error::Missing(field)) => match &mut self.shape {
                // It may be a struct that needs nothing, which only its type can tell.
                Shape::Table(known) | Shape::Struct { known, .. } if !known.contains_key(field) => {
                    let missing = Self {
                        fault: Some(Fault::Missing),
                        ..Self::new(Origin::Default, Shape::Absent)
                    };
                    known.insert(field.to_owned(), missing);
                    return Err(Error::Retry);
                }
                _ => Fault::Invalid(format!("lacks {field}; set it")),
            },
            Err(Error::Invalid(advice)) => Fault::Invalid(advice),
            Err(Error::Custom(message)) => Fault::Custom(message),
            outcome => return outcome,
        };
        // Otherwise the complaint may only be about what was left out.
        if !self.holds_a_fault() {
            self.fault = Some(fault);
        }
        self.is_left_out = true;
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
                self.refuse(format!("{other} is set too; keep one of them"));
                return self;
            } else if direct.origin > self.origin {
                return direct;
            }
        }
        let Shape::Scalar(path) = &self.shape else {
            self.refuse("is not a path; name one file".into());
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
                self.refuse(advice);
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
