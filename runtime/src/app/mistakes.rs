//! Mistakes in a service's own code, such as a name that is used twice.
//!
//! Invariant: every such mistake ends the same way. Nothing is served, the message starts with
//! "the set-up failed", and the process exits with 1. No method of `Service` or `App` panics on one.

use std::fmt::Display;

use bosun_context::error::{Error, Result};

/// The mistakes that were made in calls which return no `Result`.
#[derive(Default)]
pub(super) struct Mistakes(Vec<String>);

impl Mistakes {
    /// `mistake` gives the cause and the remedy.
    pub(super) fn add(&mut self, mistake: impl Display) {
        self.0.push(mistake.to_string());
    }

    /// Fails with every mistake so far, followed by the error in `outcome`, if there is any of either.
    pub(super) fn check(&mut self, outcome: Result<()>) -> Result<()> {
        self.0.extend(outcome.err().map(|error| error.to_string()));
        match self.0.is_empty() {
            true => Ok(()),
            false => Err(Error::internal(self.0.join(". Also, "))),
        }
    }
}

pub(super) fn set_up_failed(cause: Error) -> Error {
    Error::internal(format!("the set-up failed: {cause}"))
}
