//! Splits SQL into PostgreSQL's tokens, as far as telling values from the rest requires.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// A keyword or an identifier, which may be quoted.
    Word,
    /// A string, a number or a Boolean.
    Value,
    /// `$1`.
    Parameter,
    /// One character of punctuation, or of an operator.
    Symbol,
}

#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub(super) kind: Kind,
    pub(super) text: &'a str,
    /// White space or a comment stands before the token.
    pub(super) is_spaced: bool,
    /// The offset of the byte after the token.
    pub(super) end: usize,
}

impl Token<'_> {
    /// Whether this is one of these keywords or symbols.
    pub(super) fn is(&self, any: &[&str]) -> bool {
        any.iter().any(|one| one.eq_ignore_ascii_case(self.text))
    }
}

/// A string or a comment that is never closed runs to the end, so no part of it is taken for SQL.
pub(super) fn tokens(sql: &str) -> impl Iterator<Item = Token<'_>> + Clone {
    let mut rest = sql;
    // A string that follows another continues it, and so has its escapes.
    let mut has_escapes = false;
    std::iter::from_fn(move || {
        let start = skip_space(rest);
        let is_spaced = start.len() < rest.len();
        has_escapes = has_escapes && start.starts_with('\'');
        let (kind, length) = match start.as_bytes() {
            [] => return None,
            [b'\'', ..] => (Kind::Value, quoted(start, has_escapes)),
            [b'e' | b'E', b'\'', ..] => {
                has_escapes = true;
                (Kind::Value, 1 + quoted(&start[1..], true))
            }
            [b'"', ..] => (Kind::Word, quoted(start, false)),
            [b'$', b'0'..=b'9', ..] => (Kind::Parameter, 1 + run(&start[1..], is_digit)),
            [b'$', ..] => dollar_quoted(start).map_or((Kind::Symbol, 1), |end| (Kind::Value, end)),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
                (Kind::Value, run(start, |c| is_letter(c) || c == '.'))
            }
            _ if start.starts_with(is_letter) => {
                (Kind::Word, run(start, |c| is_letter(c) || c == '$'))
            }
            _ => (Kind::Symbol, 1),
        };
        let text;
        (text, rest) = start.split_at(length);
        let mut token = Token {
            kind,
            text,
            is_spaced,
            end: sql.len() - rest.len(),
        };
        if token.is(&["true", "false"]) {
            token.kind = Kind::Value;
        }
        Some(token)
    })
}

fn is_digit(character: char) -> bool {
    character.is_ascii_digit()
}

fn is_letter(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_' || !character.is_ascii()
}

fn run(text: &str, belongs: impl Fn(char) -> bool) -> usize {
    text.find(|character| !belongs(character))
        .unwrap_or(text.len())
}

fn skip_space(mut text: &str) -> &str {
    loop {
        text = text.trim_ascii_start();
        if text.starts_with("--") {
            text = &text[run(text, |c| c != '\n' && c != '\r')..];
        } else if text.starts_with("/*") {
            text = &text[comment(text.as_bytes())..];
        } else {
            return text;
        }
    }
}

/// Comments nest.
fn comment(text: &[u8]) -> usize {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 && at < text.len() {
        (depth, at) = match text[at..] {
            [b'/', b'*', ..] => (depth + 1, at + 2),
            [b'*', b'/', ..] => (depth - 1, at + 2),
            _ => (depth, at + 1),
        };
    }
    at
}

/// The length of what the first character quotes, with both quotes.
fn quoted(text: &str, has_escapes: bool) -> usize {
    let (text, mut at) = (text.as_bytes(), 1);
    while at < text.len() {
        let is_quote = text[at] == text[0];
        if is_quote && text.get(at + 1) != Some(&text[0]) {
            return at + 1;
        }
        at += 1 + usize::from(is_quote || (has_escapes && text[at] == b'\\'));
    }
    text.len()
}

/// The length of `$tag$ ... $tag$`.
fn dollar_quoted(text: &str) -> Option<usize> {
    let tag = text.get(..run(&text[1..], is_letter) + 2)?;
    let body = tag.ends_with('$').then(|| &text[tag.len()..])?;
    Some(body.find(tag).map_or(text.len(), |at| at + 2 * tag.len()))
}
