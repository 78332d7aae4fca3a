//! A setting that cannot be used, worded for whoever has to mend it.

use std::fmt::{self, Display};

use super::secret;

/// Names the variable, its value, the cause and the remedy, on one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    variable: String,
    value: Option<String>,
    advice: String,
}

impl Problem {
    pub fn new(variable: &str, value: &str, cause_and_remedy: impl Display) -> Self {
        Self {
            value: (!secret::holds_credentials(value)).then(|| abridge(value)),
            ..Self::about(variable, cause_and_remedy)
        }
    }

    /// A problem with no value to show, because it is missing or secret.
    pub fn about(variable: &str, cause_and_remedy: impl Display) -> Self {
        Self {
            variable: abridge(variable),
            value: None,
            advice: cause_and_remedy.to_string(),
        }
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&one_line(&self.variable))?;
        if let Some(value) = &self.value {
            write!(f, "={value:?}")?;
        }
        write!(f, ": {}", one_line(&self.advice))
    }
}

impl std::error::Error for Problem {}

fn abridge(text: &str) -> String {
    match text.char_indices().nth(200) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Escapes control characters, so that a value can neither forge a line nor drive a terminal.
pub(super) fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
    }
    line
}

/// The candidate that `word` most resembles, if any comes close.
pub(super) fn closest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let word = word.to_lowercase();
    let likeness = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let begins_it = word.len() > 3 && candidate.starts_with(word.trim_end_matches('s'));
        // These forgive, in turn, a slip of the finger, reordered words and a missing ending.
        strsim::normalized_damerau_levenshtein(&word, &candidate)
            .max(strsim::sorensen_dice(&word, &candidate))
            .max(if begins_it { 0.7 } else { 0.0 })
    };
    candidates
        .into_iter()
        .map(|candidate| (likeness(candidate), candidate))
        .filter(|(likeness, _)| *likeness >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}
