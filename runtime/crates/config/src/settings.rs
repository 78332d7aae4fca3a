//! What other crates ask of the settings, besides their values.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::PathBuf;

use super::origin::Origin;
use super::problem::Problem;
use super::row::Row;
use super::setting::Setting;
use super::table::Settings;

/// The files for serving TLS.
#[derive(Clone, Debug)]
pub struct Tls {
    pub cert: PathBuf,
    pub key: PathBuf,
    pub client_ca: Option<PathBuf>,
    /// Never true without a `client_ca`.
    pub client_required: bool,
}

impl Settings {
    /// The files for serving TLS, if TLS is on.
    pub fn tls(&self) -> Option<Tls> {
        Some(Tls {
            cert: self.tls_cert.clone()?,
            key: self.tls_key.clone()?,
            client_ca: self.tls_client_ca.clone(),
            client_required: self.tls_client_required && self.tls_client_ca.is_some(),
        })
    }

    /// The variables that differ in `new` and that a running service cannot apply.
    pub fn needing_restart(&self, new: &Self) -> Vec<String> {
        let fingerprint =
            |settings: &Self, variable| settings.row(variable).map(|row| row.fingerprint);
        let changed: BTreeSet<_> = (self.rows.iter().chain(&new.rows))
            .filter(|row| !row.setting.as_ref().is_some_and(|setting| setting.is_live))
            .map(|row| row.variable.as_str())
            .filter(|variable| fingerprint(self, variable) != fingerprint(new, variable))
            .collect();
        changed.into_iter().map(str::to_owned).collect()
    }

    /// Whether the user gave `setting` a usable value, in the file or the environment.
    pub fn is_set(&self, setting: &Setting) -> bool {
        (self.row(setting.variable())).is_some_and(|row| row.origin.is_given())
    }

    /// Whether the user gave `setting` a bad value, which has been reported already.
    pub(crate) fn is_refused(&self, setting: &Setting) -> bool {
        self.row(setting.variable()).is_some_and(|row| row.refused)
    }

    /// A problem with `setting`, under the name and with the value that the user typed.
    pub fn problem(&self, setting: &Setting, cause_and_remedy: impl Display) -> Problem {
        let variable = setting.variable();
        match self.row(variable) {
            Some(row) => Problem::new(&row.origin.label(variable), &row.value, cause_and_remedy),
            None => Problem::about(variable, cause_and_remedy),
        }
    }

    /// Has `config` show what the planner chose for `setting`, if the user left it open.
    pub fn show_planned(&mut self, setting: &Setting, value: impl Display) {
        let is_open = |row: &&mut Row| {
            row.variable == setting.variable() && !row.origin.is_given() && row.value == "auto"
        };
        if let Some(row) = self.rows.iter_mut().find(is_open) {
            (row.value, row.origin) = (value.to_string(), Origin::Plan);
        }
    }

    fn row(&self, variable: &str) -> Option<&Row> {
        self.rows.iter().find(|row| row.variable == variable)
    }
}
