//! Lays settings out as text, for `config` and `--help`.

use super::environment::Environment;
use super::listener_spec::ListenerSpec;
use super::pool_spec::PoolSpec;
use super::problem::one_line;
use super::reader::Reader;
use super::table;
use super::tree::{Row, Table};

/// A longer value pushes its own source to the right, and no other.
const VALUE_WIDTH: usize = 24;
const HELP_WIDTH: usize = 88;

/// Each value and its source, in columns.
pub(super) fn effective(rows: &[Row]) -> String {
    let width = rows.iter().map(|row| row.variable.len()).max().unwrap_or(0);
    let line = |variable: &str, value: &str, source: &str| {
        one_line(&format!(
            "{variable:width$}  {value:VALUE_WIDTH$}  {source}"
        )) + "\n"
    };
    let lines = rows.iter().map(|row| {
        let source = if row.refused {
            "refused".to_owned()
        } else {
            row.origin.to_string()
        };
        line(&row.variable, &row.value, &source)
    });
    line("VARIABLE", "VALUE", "SOURCE") + &lines.collect::<String>()
}

/// Every variable, with its default and its meaning in Markdown.
pub(super) fn variables() -> impl Iterator<Item = (String, &'static str, &'static str)> {
    let mut reader = Reader::new(Table::new());
    table::read(
        &mut reader,
        &Environment::default(),
        &[PoolSpec::cpu("<name>")],
        &[ListenerSpec::new("<name>", 0)],
    );
    let rows = reader.finish(&mut Vec::new());
    rows.into_iter().filter_map(|row| {
        row.about
            .map(|(default, meaning)| (row.variable, default, meaning))
    })
}

/// The part of `--help` that lists the variables.
pub fn variables_help() -> String {
    let mut help = String::from("Variables:\n");
    for (variable, default, meaning) in variables() {
        help += &format!("  {variable}  [default: {default}]\n");
        let mut line = String::new();
        for word in meaning.split(' ') {
            if line.len() + word.len() > HELP_WIDTH {
                help += &format!("     {}\n", std::mem::take(&mut line));
            }
            line = format!("{line} {word}");
        }
        help += &format!("     {line}\n");
    }
    help + "\nIn the file, BOSUN_WORKER_THREADS is `worker_threads`. The service's own settings are \
            APP_*, or\nthe file's [app] table; `config` lists them. OTEL_* sets up OpenTelemetry."
}
