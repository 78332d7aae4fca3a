//! A position in figment's tree: matches it to the service's type, and notes what is wrong there.

use std::mem::discriminant;

use figment::value::{Dict, Value};

use super::error::Error;
use super::notes::{Fault, Note, Notes, Role, Step, keys};
use crate::files::read_text;
use crate::layers::{self, Layers, is_blank};
use crate::parse::same_word;

pub(super) struct Place<'a> {
    layers: &'a Layers,
    notes: &'a mut Notes,
    path: Vec<Step>,
    /// It is a secret, or inside one.
    pub(super) is_secret: bool,
    /// It is, or is inside, a field that may have a default.
    is_uncertain: bool,
}

impl<'a> Place<'a> {
    pub(super) fn root(layers: &'a Layers, notes: &'a mut Notes) -> Self {
        let mut root = Self {
            layers,
            notes,
            path: Vec::new(),
            is_secret: false,
            is_uncertain: false,
        };
        (root.note().value).get_or_insert_with(|| layers.merged().into());
        root
    }

    /// Has `read` deserialize a map's `key`, which is text that has no place in the tree.
    pub(super) fn apart<T>(&self, key: &str, read: impl FnOnce(&mut Place<'_>) -> T) -> T {
        let value = Some(key.into());
        let mut notes = Notes(
            [(
                Vec::new(),
                Note {
                    value,
                    ..Note::default()
                },
            )]
            .into(),
        );
        read(&mut Place::root(self.layers, &mut notes))
    }

    pub(super) fn note(&mut self) -> &mut Note {
        self.notes.0.entry(self.path.clone()).or_default()
    }

    pub(super) fn child(&mut self, step: Step) -> Place<'_> {
        let path = [&self.path[..], &[step]].concat();
        let is_past_a_gap = self.note().unreached.is_some();
        let note = self.notes.0.entry(path.clone()).or_default();
        Place {
            is_secret: self.is_secret || note.mounted.is_some(),
            is_uncertain: self.is_uncertain || (is_past_a_gap && note.is_asked_about),
            layers: self.layers,
            notes: self.notes,
            path,
        }
    }

    fn field(&mut self, name: &str) -> Place<'_> {
        self.child(Step::Key(name.into()))
    }

    /// Notes `value`, which is spelt `key` in its source, as this place's child at `step`.
    fn adopt(&mut self, step: Step, key: Option<&str>, value: Value) -> &mut Note {
        let key = [keys(&self.path), Vec::from_iter(key)].concat().join(".");
        let origin = self.layers.origin(&value, &key);
        let path = [&self.path[..], &[step]].concat();
        let note = self.notes.0.entry(path).or_default();
        (note.value, note.origin) = (Some(value), origin);
        note
    }

    /// Notes the items of a list.
    pub(super) fn bind_items(&mut self, items: Vec<Value>) {
        self.note().role = Role::List;
        for (index, item) in items.into_iter().enumerate() {
            self.adopt(Step::Item(index), None, item);
        }
    }

    /// Notes the entries of a map.
    pub(super) fn bind_entries(&mut self, table: Dict) {
        self.note().role = Role::Group(&[]);
        for (key, value) in table {
            self.adopt(Step::Key(key.clone()), Some(&key), value);
        }
    }

    /// Matches a table's keys to a struct's `fields`, and reads the files that `_FILE` keys name.
    pub(super) fn bind_fields(&mut self, fields: &'static [&'static str]) {
        let note = self.note();
        let mut table = match &note.value {
            _ if note.role != Role::Hidden => return,
            // A struct that nothing mentions is not missing itself, though its fields may be.
            None => Dict::new(),
            Some(value) => match layers::table(value) {
                Some(table) => table.clone(),
                None => return,
            },
        };
        (note.role, note.fault) = (Role::Group(fields), None);
        for field in fields {
            self.field(field).note();
            if let Some((key, value)) = take(&mut table, field) {
                self.adopt(Step::Key(field.to_string()), Some(&key), value);
            }
        }
        for field in fields {
            let pointer = take(&mut table, &format!("{field}_file"));
            if let Some((key, pointer)) = pointer.filter(|(_, pointer)| !is_blank(pointer)) {
                self.mount(field, &key, pointer);
            }
        }
        for (key, value) in table {
            self.adopt(Step::Key(key.clone()), Some(&key), value).role = Role::Stray;
        }
    }

    /// Gives `field` the text of the file that `pointer` names, unless a later source sets `field`.
    fn mount(&mut self, field: &str, key: &str, pointer: Value) {
        let direct = std::mem::take(self.field(field).note());
        let note = self.adopt(Step::Key(field.into()), Some(key), pointer.clone());
        let has_direct = direct.value.as_ref().is_some_and(|value| !is_blank(value));
        let advice = match layers::scalar(&pointer) {
            _ if has_direct && discriminant(&direct.origin) == discriminant(&note.origin) => {
                format!("{} is set too; keep one of them", direct.origin.label(""))
            }
            _ if has_direct && direct.origin > note.origin => {
                *note = direct;
                return;
            }
            None => "is not a path; name one file".into(),
            Some(path) => match read_text(path.trim()) {
                Ok(text) => {
                    let text = text.replace("\r\n", "\n").trim_end_matches('\n').to_owned();
                    note.value = Some(Value::String(pointer.tag(), text));
                    note.mounted = Some(path.trim().into());
                    return;
                }
                Err(error) => {
                    // A secret put here by mistake would hardly start with a slash.
                    note.mounted = Some(path).filter(|path| path.starts_with(['/', '.']));
                    format!("cannot be read: {error}; give the path of a file that holds the value")
                }
            },
        };
        (note.fault, note.is_left_out) = (Some(Fault::Invalid(advice)), true);
    }

    /// The children that the type is offered: those given, and then those asked about.
    pub(super) fn offered(&self) -> Vec<Step> {
        let mut offered = Vec::from_iter(self.notes.within(&self.path).filter(|(path, note)| {
            path.len() == self.path.len() + 1
                && (note.value.is_some() || note.is_asked_about)
                && !(note.is_left_out || note.role == Role::Stray)
        }));
        offered.sort_by_key(|(_, note)| note.is_asked_about);
        let steps = offered.into_iter().filter_map(|(path, _)| path.last());
        steps.cloned().collect()
    }

    /// Deserializes this place, and notes whatever goes wrong.
    pub(super) fn attempt<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let fault = match read(self) {
            Err(Error::Missing(field)) => {
                if self.ask_about_missing(field) {
                    return Err(Error::Retry);
                }
                Fault::Invalid(format!("lacks {field}; set it"))
            }
            Err(Error::Invalid(advice)) => Fault::Invalid(advice),
            Err(Error::Custom(message)) => Fault::Custom(message),
            outcome => return outcome,
        };
        let is_absent = self.note().value.is_none() && self.note().role == Role::Hidden;
        let holds_a_fault = (self.notes.within(&self.path)).any(|(_, note)| note.fault.is_some());
        // With a fault inside, the complaint may only be about what was left out.
        if !holds_a_fault {
            self.note().fault = Some(match is_absent {
                true => Fault::PerhapsMissing,
                false => fault,
            });
        }
        self.note().is_left_out = !self.ask_about_unreached();
        Err(Error::Retry)
    }

    /// A missing field may be a struct that needs nothing, which only its type can tell. Returns
    /// whether there is anything new to ask.
    fn ask_about_missing(&mut self, name: &str) -> bool {
        let Role::Group(fields) = self.note().role else {
            return false;
        };
        let is_certain = !self.is_uncertain;
        let mut field = self.field(name);
        let note = field.note();
        if note.value.is_none() && !note.is_asked_about {
            (note.is_asked_about, note.fault) = (true, is_certain.then_some(Fault::Missing));
            return true;
        }
        let later = fields.iter().position(|field| *field == name);
        (self.note().unreached).get_or_insert(later.map_or(&[], |at| &fields[at + 1..]));
        false
    }

    /// Offers the type the next unset field that serde did not reach. Returns whether there is one.
    fn ask_about_unreached(&mut self) -> bool {
        let mut is_asking = false;
        for name in self.note().unreached.unwrap_or_default() {
            let mut field = self.field(name);
            let note = field.note();
            if note.value.is_none() && !is_asking {
                // The one before has had its turn, even if it was only another field's alias.
                note.is_left_out = note.is_asked_about;
                is_asking = !std::mem::replace(&mut note.is_asked_about, true);
            }
        }
        is_asking
    }
}

/// Removes the entry called `name`, or else one that differs only in letter case, `-` and `_`.
fn take(table: &mut Dict, name: &str) -> Option<(String, Value)> {
    table.remove_entry(name).or_else(|| {
        let key = table.keys().find(|key| same_word(key, name))?.clone();
        table.remove_entry(&key)
    })
}
