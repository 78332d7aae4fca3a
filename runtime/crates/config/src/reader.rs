//! Takes Bosun's settings out of what was given, one by one, noting each value and problem.

use std::fmt::Debug;

use super::parse::Parsed;
use super::problem::{Problem, closest};
use super::secret;
use super::tree::{Node, Origin, Row, Shape, Table, fingerprint};

pub(super) struct Reader {
    unread: Table,
    rows: Vec<Row>,
    problems: Vec<Problem>,
}

impl Reader {
    pub(super) fn new(given: Table) -> Self {
        Self {
            unread: given,
            rows: Vec::new(),
            problems: Vec::new(),
        }
    }

    /// A setting whose default is a value, written as a user would write it.
    pub(super) fn value<T: Debug>(
        &mut self,
        variable: &str,
        default: &'static str,
        meaning: &'static str,
        parse: impl Fn(&str) -> Parsed<T>,
    ) -> T {
        self.optional(variable, default, meaning, &parse)
            .unwrap_or_else(|| {
                let value = parse(default).expect("every default parses");
                self.last_row().fingerprint = fingerprint(&format!("{value:?}"));
                value
            })
    }

    /// A setting that the planner chooses if it is unset or `auto`.
    pub(super) fn planned<T: Debug>(
        &mut self,
        variable: &str,
        rule: &'static str,
        meaning: &'static str,
        parse: impl Fn(&str) -> Parsed<T>,
    ) -> Option<T> {
        let is_auto = |given: &Node| {
            given
                .text()
                .is_ok_and(|text| text.eq_ignore_ascii_case("auto"))
        };
        if self.unread.get(&key(variable)).is_some_and(is_auto) {
            self.unread.remove(&key(variable));
        }
        let value = self.optional(variable, rule, meaning, parse);
        if value.is_none() {
            self.last_row().value = "auto".into();
        }
        value
    }

    /// A setting that may stay unset; `default` says in words what happens then.
    pub(super) fn optional<T: Debug>(
        &mut self,
        variable: &str,
        default: &'static str,
        meaning: &'static str,
        parse: impl Fn(&str) -> Parsed<T>,
    ) -> Option<T> {
        self.rows.push(Row {
            variable: variable.to_owned(),
            value: default.to_owned(),
            origin: Origin::Default,
            fingerprint: 0,
            refused: false,
            about: Some((default, meaning)),
        });
        let given = self.unread.remove(&key(variable))?;
        let label = given.origin.label(variable);
        let problem = match given.text() {
            Ok(text) if text.is_empty() => return None,
            Ok(text) => match parse(&text) {
                Ok(value) => {
                    let row = self.last_row();
                    (row.value, row.origin) = (text, given.origin);
                    row.fingerprint = fingerprint(&format!("{value:?}"));
                    return Some(value);
                }
                Err(advice) => Problem::new(&label, &text, advice),
            },
            Err(advice) => Problem::about(&label, advice),
        };
        self.refuse(problem);
        None
    }

    /// Refuses the setting that was read last.
    pub(super) fn refuse(&mut self, problem: Problem) {
        self.last_row().refused = true;
        self.problems.push(problem);
    }

    /// The setting that was read last.
    pub(super) fn last_row(&mut self) -> &mut Row {
        self.rows.last_mut().expect("a setting was read")
    }

    /// Whatever is still unread is not a setting.
    pub(super) fn finish(self, problems: &mut Vec<Problem>) -> Vec<Row> {
        problems.extend(self.problems);
        let known: Vec<_> = self.rows.iter().map(|row| key(&row.variable)).collect();
        for (name, given) in &self.unread {
            unknown(name, given, &known, problems);
        }
        self.rows
    }
}

/// `BOSUN_WORKER_THREADS` is `worker_threads` in the file.
fn key(variable: &str) -> String {
    variable.trim_start_matches("BOSUN_").to_lowercase()
}

fn unknown(name: &str, given: &Node, known: &[String], problems: &mut Vec<Problem>) {
    if let Shape::Table(table) = &given.shape {
        // `cert` under `[tls]` is a fair guess at `tls_cert`.
        for (inner, given) in table {
            unknown(&format!("{name}_{inner}"), given, known, problems);
        }
        return;
    }
    let in_file = given.origin.is_document();
    let suggestion = match name {
        // What other servers call these.
        "threads" | "workers" => Some("worker_threads"),
        "log" | "log_level" => Some("log_filter"),
        "port" | "host" | "address" | "bind" => Some("listen"),
        _ => closest(name, known.iter().map(String::as_str)),
    };
    let names_a_pool = |key: &str| key.starts_with("pool_");
    let names_a_listener = |key: &str| key.starts_with("listen_");
    let advice = match suggestion {
        _ if names_a_pool(name) && !suggestion.is_some_and(names_a_pool) => {
            "the service declares no such pool; declare it with `.pool(..)`, or remove this".into()
        }
        _ if names_a_listener(name) && !suggestion.is_some_and(names_a_listener) => {
            "the service declares no such listener; declare it with `.listener(..)`, or remove this"
                .into()
        }
        Some(key) if matches!(given.origin, Origin::Provider { .. }) => {
            format!("is not a setting; did you mean {key}, at the top level?")
        }
        Some(key) if in_file => format!("is not a setting; did you mean {key}, above any [table]?"),
        Some(key) => format!(
            "is not a setting; did you mean BOSUN_{}?",
            key.to_uppercase()
        ),
        None if in_file => {
            "is not a setting; `--help` lists Bosun's, and the service's own go under [app]".into()
        }
        None => {
            "is not a setting; `--help` lists Bosun's, and the service's own start with APP_".into()
        }
    };
    let label = given.origin.label(name);
    // Nothing is known about an unknown setting's value, so it could be a secret.
    problems.push(match given.text() {
        Ok(text) if suggestion.is_some() && !secret::sounds_secret(name) => {
            Problem::new(&label, &text, advice)
        }
        _ => Problem::about(&label, advice),
    });
}
