//! The service's own settings: `APP_*` and the file's `[app]` table, read into its own type.
//!
//! serde stops at its first error, and an operator wants them all. So a bad value is noted and
//! left out, and deserializing starts again. That finds every bad value.
//!
//! The type never sees a value that the user did not give, so serde gets no further in a struct
//! than its first missing field. serde cannot tell whether a later field has a default, so each
//! later field that is unset and is not an `Option` is listed as perhaps missing.

mod de;
mod error;
mod findings;
mod notes;
mod place;

use serde::de::DeserializeOwned;

use self::error::Error;
use self::notes::Notes;
use self::place::Place;
use super::layers::Layers;
use super::problem::Problem;
use super::row::Row;

/// How much of the service's settings a type stands for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Coverage {
    Whole,
    /// Keys that it does not know may be another type's.
    Part,
}

pub(super) struct Typed<S> {
    pub(super) value: Option<S>,
    pub(super) rows: Vec<Row>,
    pub(super) problems: Vec<Problem>,
}

pub(super) fn read<S: DeserializeOwned>(
    given: &Layers,
    aliases: &[(String, String)],
    coverage: Coverage,
) -> Typed<S> {
    let mut notes = Notes::default();
    // Each retry notes one more fault or one more field to ask about, so this ends.
    let value = loop {
        let mut root = Place::root(given, &mut notes);
        match root.attempt(|root| S::deserialize(root)) {
            Err(Error::Retry) if !root.note().is_left_out => {}
            outcome => break outcome.ok(),
        }
    };
    let (rows, problems) = findings::collect(&notes, aliases, coverage);
    Typed {
        value: value.filter(|_| problems.is_empty()),
        rows,
        problems,
    }
}
