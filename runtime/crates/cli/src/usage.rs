//! The error for which the tool exits with 2, as a service does.

use std::fmt;

/// Mistakes in the arguments or in the service's settings, one on each line.
#[derive(Debug)]
pub(crate) struct UsageError(pub(crate) String);

impl fmt::Display for UsageError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for UsageError {}
