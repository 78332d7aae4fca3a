//! Settings that must never be printed, and how to spot those not declared as such.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Visitor};

/// The newtype name by which [`Secret`] makes itself known to the settings' deserializer.
pub(super) const MARKER: &str = "bosun::Secret";

/// What is shown in place of a secret.
pub(super) const HIDDEN: &str = "(hidden)";

/// A text setting that never prints: not through `Debug`, in `config`, or in an error.
///
/// ```
/// let password = bosun::Secret::from("hunter2");
/// assert_eq!(format!("{password:?}"), "Secret(hidden)");
/// assert_eq!(password.expose(), "hunter2");
/// ```
#[derive(Clone)]
pub struct Secret(String);

impl Secret {
    /// The text itself, for the library that needs it.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Secret{HIDDEN}")
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Text;

        impl<'de> Visitor<'de> for Text {
            type Value = Secret;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("text")
            }

            fn visit_newtype_struct<D: Deserializer<'de>>(
                self,
                text: D,
            ) -> Result<Secret, D::Error> {
                String::deserialize(text).map(Secret)
            }
        }

        deserializer.deserialize_newtype_struct(MARKER, Text)
    }
}

/// Whether a setting's name suggests a secret, whatever its type.
pub(super) fn sounds_secret(name: &str) -> bool {
    const ENDINGS: [&str; 12] = [
        "auth",
        "authorization",
        "credential",
        "dsn",
        "key",
        "pass",
        "passphrase",
        "passwd",
        "password",
        "pwd",
        "secret",
        "token",
    ];
    name.to_lowercase()
        .split(|c: char| !c.is_alphanumeric())
        .any(|word| {
            let singular = word.strip_suffix('s').unwrap_or(word);
            ENDINGS
                .iter()
                .any(|ending| word.ends_with(ending) || singular.ends_with(ending))
        })
}

/// Whether a value is a PEM block (plain or in base64), or an address with a login in it.
pub(super) fn holds_credentials(value: &str) -> bool {
    let has_login = value.contains("://") && value.contains('@');
    let has_secret_parameter = value
        .split(['?', '&', ';', ' '])
        .filter_map(|parameter| parameter.split_once('='))
        .any(|(name, _)| {
            name.eq_ignore_ascii_case("password") || (value.contains("://") && sounds_secret(name))
        });
    value.contains("-----BEGIN")
        || value.starts_with("LS0tLS1CRUdJT")
        || has_login
        || has_secret_parameter
}
