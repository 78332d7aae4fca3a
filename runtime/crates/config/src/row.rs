//! One setting as it took effect, which is a line of `config`.

use std::fmt::Debug;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::origin::Origin;
use super::setting::Setting;

#[derive(Clone, Debug)]
pub(super) struct Row {
    pub(super) variable: String,
    /// Fit to print.
    pub(super) value: String,
    pub(super) origin: Origin,
    /// Equal for equal values, however they were spelt, and even if they are hidden.
    pub(super) fingerprint: u64,
    /// The value given was bad, so the default stands in.
    pub(super) refused: bool,
    /// Unless the setting is one of the service's own.
    pub(super) setting: Option<Setting>,
}

pub(super) fn fingerprint(value: &impl Debug) -> u64 {
    let mut hasher = DefaultHasher::new();
    format!("{value:?}").hash(&mut hasher);
    hasher.finish()
}
