//! The seam through which a crate tells [`Error`] what its library's errors mean.

use std::error::Error as StdError;

use super::Error;

/// One link of an error's chain of causes.
pub type Cause = dyn StdError + 'static;

/// What a crate knows about the errors of one library, such as a database driver.
///
/// Register one with `inventory::submit!`. It then applies in every program that links the crate,
/// whether or not a service is running. Both functions are given each cause in turn, the outermost
/// first, and must ignore the causes that are not their library's.
pub struct Classifier {
    /// The error that the client gets for this cause, where that is not a plain 500.
    pub classify: fn(&Cause) -> Option<Error>,
    /// Takes this cause's secrets out of the text that is about to be logged.
    pub redact: fn(&Cause, &mut String),
}

inventory::collect!(Classifier);

pub(super) fn classify(cause: &Cause) -> Option<Error> {
    let mut all = inventory::iter::<Classifier>();
    all.find_map(|classifier| (classifier.classify)(cause))
}

pub(super) fn redact(cause: &Cause, text: &mut String) {
    for classifier in inventory::iter::<Classifier> {
        (classifier.redact)(cause, text);
    }
}
