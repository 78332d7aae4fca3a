//! Reads `OTEL_*` variables one by one, and notes what is wrong with them.

use std::fmt::Display;

use percent_encoding::percent_decode_str;

use crate::config::{Environment, Problem};

pub(super) struct Var<'a> {
    pub(super) name: String,
    pub(super) value: &'a str,
}

impl Var<'_> {
    pub(super) fn items(&self) -> impl Iterator<Item = &str> {
        let items = self.value.split(',').map(str::trim);
        items.filter(|item| !item.is_empty())
    }

    /// `key=value,key=value`, with percent-encoded values.
    pub(super) fn pairs(&self) -> Option<Vec<(String, String)>> {
        let pair = |item: &str| {
            let (key, value) = item.split_once('=')?;
            let value = percent_decode_str(value.trim()).decode_utf8().ok()?;
            Some((key.trim().to_owned(), value.into_owned()))
        };
        self.items().map(pair).collect()
    }
}

pub(super) struct VariableReader<'a> {
    pub(super) env: &'a Environment,
    pub(super) problems: Vec<Problem>,
    pub(super) warnings: Vec<String>,
}

impl<'a> VariableReader<'a> {
    pub(super) fn get(&self, name: &str) -> Option<Var<'a>> {
        let value = self.env.get(name)?.trim();
        let name = name.to_owned();
        (!value.is_empty()).then_some(Var { name, value })
    }

    pub(super) fn refuse<T>(&mut self, var: &Var<'_>, remedy: impl Display) -> Option<T> {
        // People put keys in an endpoint's query, and in place of a file's name.
        let secret = var.name.ends_with("_HEADERS")
            || var.name.ends_with("_KEY")
            || var.value.contains(['@', '?', '\n']);
        let problem = match secret {
            true => Problem::about(&var.name, remedy),
            false => Problem::new(&var.name, var.value, remedy),
        };
        // Each signal reads the shared options again.
        if !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
        None
    }

    pub(super) fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    pub(super) fn unsupported(&mut self, var: &Var<'_>, item: &str, instead: &str) {
        self.warn(format!("{}: {item} is not supported; {instead}", var.name));
    }
}
