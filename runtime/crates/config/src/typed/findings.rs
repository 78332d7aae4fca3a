//! Reads the notes: a row for each value, and a problem for each fault.

use figment::value::Value;

use super::Coverage;
use super::notes::{Fault, Note, Notes, Role, Step, keys};
use crate::layers::scalar;
use crate::origin::Origin;
use crate::problem::{Problem, closest};
use crate::row::{Row, fingerprint};
use crate::secret::{HIDDEN, holds_credentials, sounds_secret};

pub(super) fn collect(
    notes: &Notes,
    aliases: &[(String, String)],
    coverage: Coverage,
) -> (Vec<Row>, Vec<Problem>) {
    let (mut rows, mut problems, mut perhaps_missing) = (Vec::new(), Vec::new(), Vec::new());
    for (path, note) in notes.within(&[]) {
        let shown = shown(notes, path);
        match &note.fault {
            Some(Fault::PerhapsMissing) => perhaps_missing.push(variable(path)),
            _ => problems.extend(problem(path, note, shown.as_deref(), aliases)),
        }
        let value = match (note.role, &note.mounted, &note.value) {
            (Role::Group(_), ..) => continue,
            (Role::Stray, ..) if coverage == Coverage::Part => continue,
            (Role::Stray, ..) => match stray(notes, path, note) {
                Some(problem) => {
                    problems.push(problem);
                    continue;
                }
                None => "(not a setting; ignored)".into(),
            },
            (_, Some(file), _) => format!("(read from {file})"),
            (_, _, Some(_)) => shown.unwrap_or(HIDDEN.into()),
            _ if matches!(note.fault, Some(Fault::Missing)) => "(missing)".into(),
            _ => "(unset)".into(),
        };
        // A list has the one row; its items can only add problems.
        if !path.is_empty() && keys(path).len() == path.len() {
            rows.push(Row {
                variable: variable(path),
                value,
                origin: note.origin.clone(),
                fingerprint: fingerprint(&note.value.as_ref().map(texts)),
                refused: matches!(note.fault, Some(Fault::Invalid(_) | Fault::Custom(_))),
                setting: None,
            });
        }
    }
    // Beside a bad value alone, the list would blame settings that are most likely optional.
    let is_missing = |(_, note): (_, &Note)| matches!(note.fault, Some(Fault::Missing));
    if !perhaps_missing.is_empty() && notes.within(&[]).any(is_missing) {
        let names = perhaps_missing.join(", ");
        let advice = format!(
            "these are unset too, and may be optional; set each that has no default: {names}"
        );
        problems.push(Problem::about("APP_*", advice));
    }
    (rows, problems)
}

fn problem(
    path: &[Step],
    note: &Note,
    shown: Option<&str>,
    aliases: &[(String, String)],
) -> Option<Problem> {
    let is_telling = |message| shown.is_none() && note.value.iter().any(|v| quotes(message, v));
    let advice = match note.fault.as_ref()? {
        Fault::Missing | Fault::PerhapsMissing => how_to_set(path, aliases),
        Fault::Invalid(advice) => advice.clone(),
        Fault::Custom(message) if is_telling(message) => {
            "is not valid, and the reason would show a secret; check its form".into()
        }
        Fault::Custom(message) => format!("is not valid: {message}"),
    };
    let label = match note.role {
        _ if path.is_empty() => "APP_*".into(),
        Role::Group(_) => format!("{}__*", variable(path)),
        _ => note.origin.label(&variable(path)),
    };
    Some(match note.mounted.as_deref().or(shown) {
        Some(value) => Problem::new(&label, value, advice),
        None => Problem::about(&label, advice),
    })
}

fn how_to_set(path: &[Step], aliases: &[(String, String)]) -> String {
    let (name, key) = (variable(path), keys(path).join("."));
    let aliases = (aliases.iter()).filter(|(field, _)| field.replace("__", ".") == key);
    let aliases: String = aliases.map(|(_, alias)| format!(" or {alias}")).collect();
    format!(
        "is missing; set it{aliases}, name a file in {name}_FILE, or put {key} under [app] in the settings file"
    )
}

/// A stray key in the file is a mistake. A stray variable may be the platform's.
fn stray(notes: &Notes, path: &[Step], note: &Note) -> Option<Problem> {
    let (Step::Key(key), parent) = path.split_last()? else {
        return None;
    };
    let Role::Group(fields) = notes.0[parent].role else {
        return None;
    };
    let likeliest = closest(key, fields.iter().copied());
    let advice = match (&note.origin, likeliest) {
        (Origin::Alias(_), _) => format!("`.alias(..)` names {key}, which is not a field"),
        (Origin::Variable(_), _) => {
            // A nested field counts too: `mail_port` is one slip away from `mail__port`.
            let (meant, _) = notes.within(parent).find(|(other, note)| {
                let name = keys(&other[parent.len()..]).join("__");
                note.value.is_none() && is_slip_for(key, &name)
            })?;
            format!("did you mean {}?", variable(meant))
        }
        (_, Some(field)) => format!("did you mean {field}?"),
        _ if fields.is_empty() => "it has none, so remove this".into(),
        _ => format!("use one of {}", fields.join(", ")),
    };
    let advice = format!("is not one of this service's settings; {advice}");
    Some(Problem::about(&note.origin.label(&variable(path)), advice))
}

/// Whether `key` is very probably a misspelling of `field`. Platforms set `APP_*` variables of
/// their own, so a mere likeness, as of `host` to `cost`, is not enough.
fn is_slip_for(key: &str, field: &str) -> bool {
    let field = field.to_lowercase();
    strsim::damerau_levenshtein(key, &field) == 1 && strsim::jaro_winkler(key, &field) >= 0.9
}

/// The path `db.maxIdle` is `APP_DB__MAX_IDLE`.
fn variable(path: &[Step]) -> String {
    let mut name = String::from("APP_");
    let mut previous = '_';
    for c in keys(path).join("__").replace('-', "_").chars() {
        if c.is_uppercase() && previous.is_lowercase() {
            name.push('_');
        }
        name.extend(c.to_uppercase());
        previous = c;
    }
    name
}

/// The value at `path` as text, if it is safe to print.
fn shown(notes: &Notes, path: &[Step]) -> Option<String> {
    let mut parts = Vec::new();
    for (_, note) in notes.within(path) {
        match note.role {
            Role::Plain => parts.push(scalar(note.value.as_ref()?)?),
            Role::List => {}
            _ => return None,
        }
    }
    let text = parts.join(",");
    (!sounds_secret(&variable(path)) && !holds_credentials(&text)).then_some(text)
}

/// Every single value in `value`.
fn texts(value: &Value) -> Vec<String> {
    match value {
        Value::Array(_, items) => items.iter().flat_map(texts).collect(),
        Value::Dict(_, table) => table.values().flat_map(texts).collect(),
        _ => Vec::from_iter(scalar(value)),
    }
}

/// Whether `message` repeats anything in `value`, or a telling part of it.
fn quotes(message: &str, value: &Value) -> bool {
    let is_quoted = |text: &String| {
        let mut parts = text.split(|c: char| !c.is_alphanumeric());
        message.contains(text) || parts.any(|part| part.len() >= 4 && message.contains(part))
    };
    (texts(value).iter()).any(|text| !text.is_empty() && is_quoted(text))
}
