//! Reads `OTEL_*` variables one by one, and warns of those that cannot be used.

use std::fmt::Display;
use std::time::Duration;

use bosun_config::{Environment, Problem};
use percent_encoding::percent_decode_str;

pub struct Var<'a> {
    pub name: String,
    pub value: &'a str,
}

impl Var<'_> {
    pub fn items(&self) -> impl Iterator<Item = &str> {
        let items = self.value.split(',').map(str::trim);
        items.filter(|item| !item.is_empty())
    }

    /// `key=value,key=value`, with percent-encoded values.
    pub(super) fn pairs(&self) -> Option<Vec<(String, String)>> {
        self.items().map(pair).collect()
    }
}

pub fn pair(item: &str) -> Option<(String, String)> {
    let (key, value) = item.split_once('=').filter(|(key, _)| !key.is_empty())?;
    let [key, value] = [key, value].map(|text| percent_decode_str(text.trim()).decode_utf8().ok());
    Some((key?.into_owned(), value?.into_owned()))
}

pub struct VariableReader<'a> {
    pub env: &'a Environment,
    pub warnings: Vec<String>,
}

impl<'a> VariableReader<'a> {
    pub fn get(&self, name: &str) -> Option<Var<'a>> {
        let value = self.env.get(name)?.trim();
        let name = name.to_owned();
        (!value.is_empty()).then_some(Var { name, value })
    }

    /// Warns that the value is not used, and gives `None` in its place.
    pub fn ignore<T>(&mut self, var: &Var<'_>, remedy: impl Display) -> Option<T> {
        self.warn_about(var, format_args!("ignored; {remedy}"));
        None
    }

    pub fn warn_about(&mut self, var: &Var<'_>, advice: impl Display) {
        // People put keys in an endpoint's query, and in place of a file's name.
        let secret = var.name.ends_with("_HEADERS")
            || var.name.ends_with("_KEY")
            || var.value.contains(['@', '?', '\n']);
        let problem = match secret {
            true => Problem::about(&var.name, advice),
            false => Problem::new(&var.name, var.value, advice),
        };
        self.warn(problem.to_string());
    }

    pub fn warn(&mut self, warning: String) {
        // Each signal reads the shared options again.
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// The items that are among `known`, unless there is none.
    pub fn list(&mut self, var: &Var<'_>, known: &[&'static str]) -> Option<Vec<&'static str>> {
        let mut found = Vec::new();
        for item in var.items() {
            match known.iter().find(|name| name.eq_ignore_ascii_case(item)) {
                Some(name) => found.push(*name),
                None => self.warn_about(
                    var,
                    format!("{item} is ignored; use {}", known.join(" or ")),
                ),
            }
        }
        Some(found).filter(|found| !found.is_empty())
    }

    pub fn keyword<T: Copy>(&mut self, var: &Var<'_>, choices: &[(&str, T)]) -> Option<T> {
        let found = (choices.iter()).find(|(keyword, _)| var.value.eq_ignore_ascii_case(keyword));
        found.map(|(_, meaning)| *meaning).or_else(|| {
            let keywords = Vec::from_iter(choices.iter().map(|(keyword, _)| *keyword));
            self.ignore(var, format!("use {}", keywords.join(" or ")))
        })
    }

    pub fn flag(&mut self, var: &Var<'_>) -> Option<bool> {
        self.keyword(var, &[("true", true), ("false", false)])
    }

    /// A whole number from `least` on. One that is too large to matter is cut.
    pub fn number(&mut self, var: &Var<'_>, least: u32, unit: &str) -> Option<u32> {
        let number = var.value.parse::<u128>().ok();
        let number = number.map(|number| number.try_into().unwrap_or(u32::MAX));
        let number = number.filter(|number| *number >= least);
        number.or_else(|| self.ignore(var, format!("use a whole number{unit}, from {least} on")))
    }

    pub fn millis(&mut self, var: &Var<'_>, least: u32) -> Option<Duration> {
        let millis = self.number(var, least, " of milliseconds")?;
        Some(Duration::from_millis(millis.into()))
    }

    /// The first of these variables that has a usable value.
    pub fn first<T>(
        &mut self,
        names: &[impl AsRef<str>],
        mut read: impl FnMut(&mut Self, &Var<'a>) -> Option<T>,
    ) -> Option<T> {
        names.iter().find_map(|name| {
            let var = self.get(name.as_ref())?;
            read(self, &var)
        })
    }
}
