//! Where a value came from.

use std::fmt::{self, Display};

/// A later variant wins over an earlier one.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Origin {
    #[default]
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
