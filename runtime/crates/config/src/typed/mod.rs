//! The service's own settings: `APP_*` and the file's `[app]` table, read into its own type.
//!
//! serde stops at its first error, and an operator wants them all. So a bad value is marked in the
//! tree and left out, and deserializing starts again. That finds every bad value, and the first
//! missing one of each struct. The type never sees a value that the user did not give.

mod de;
mod error;
mod findings;
mod marks;

use serde::de::DeserializeOwned;

use self::error::Error;
use super::problem::Problem;
use super::tree::{Node, Origin, Row, Shape, Table};

/// How much of the service's settings a type stands for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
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
    given: Table,
    aliases: &[(String, String)],
    scope: Scope,
) -> Typed<S> {
    let mut root = Node::new(Origin::Default, Shape::Table(given));
    // Each retry marks one more value, so this ends.
    let value = loop {
        match root.attempt(|root| S::deserialize(root)) {
            Err(Error::Retry) if !root.is_left_out => {}
            outcome => break outcome.ok(),
        }
    };
    let (rows, problems) = findings::collect(&root, aliases, scope);
    Typed {
        value: value.filter(|_| problems.is_empty()),
        rows,
        problems,
    }
}
