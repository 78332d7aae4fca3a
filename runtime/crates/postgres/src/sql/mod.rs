//! What can be told of a statement from its text, and what of the text telemetry may show.

mod tokens;

use std::iter::Peekable;

use self::tokens::{Kind, Token, tokens};

/// In bytes. OpenTelemetry's conventions set the second limit.
const MAX_TEXT: usize = 2048;
const MAX_SUMMARY: usize = 255;

const OPERATIONS: &[&str] = &["SELECT", "INSERT", "UPDATE", "DELETE", "MERGE"];

pub(crate) struct Outline {
    /// `db.query.text`: the statement with `?` for each value, and with no comments.
    pub(crate) text: String,
    /// `db.query.summary`: the operations and their tables, such as `SELECT orders lines`.
    pub(crate) summary: String,
    /// The server plans this statement, as it does not plan DDL or `VACUUM`.
    pub(crate) is_planned: bool,
    pub(crate) may_begin_transaction: bool,
    /// How many bytes are left without the semicolons and comments at the end.
    pub(crate) length: usize,
}

impl Outline {
    pub(crate) fn of(sql: &str) -> Self {
        let (mut may_begin_transaction, mut length, mut is_first) = (false, 0, true);
        for token in tokens(sql) {
            may_begin_transaction |= is_first && token.is(&["BEGIN", "START"]);
            is_first = token.is(&[";"]);
            if !is_first {
                length = token.end;
            }
        }
        let first = tokens(sql).next();
        let is_planned = first.is_some_and(|first| {
            first.is(OPERATIONS) || first.is(&["WITH", "VALUES", "TABLE", "("])
        });
        let summary = match first {
            _ if is_planned => summary(sql),
            Some(first) if first.kind == Kind::Word => first.text.to_ascii_uppercase(),
            _ => String::new(),
        };
        Self {
            text: shortened(without_values(&sql[..length]), MAX_TEXT),
            summary: match summary.is_empty() {
                true => "postgresql".into(),
                false => shortened(summary, MAX_SUMMARY),
            },
            is_planned,
            may_begin_transaction,
            length,
        }
    }
}

pub(crate) fn shortened(mut text: String, limit: usize) -> String {
    if text.len() > limit {
        text.truncate(text.floor_char_boundary(limit - '…'.len_utf8()));
        text.push('…');
    }
    text
}

/// Of a list after `IN` or `VALUES`, only the first item is kept, so that a statement that a
/// program builds has one text for any number of items.
fn without_values(sql: &str) -> String {
    let (mut text, mut tokens) = (String::new(), tokens(sql).peekable());
    let mut depth = 0_usize;
    // For each open list: its depth, and whether its items are rows.
    let mut lists = Vec::new();
    while let Some(token) = tokens.next().filter(|_| text.len() <= MAX_TEXT) {
        match token.text {
            "(" => depth += 1,
            ")" => depth = depth.saturating_sub(1),
            _ if token.is(&["IN"]) => lists.push((depth + 1, false)),
            _ if token.is(&["VALUES"]) => lists.push((depth, true)),
            "," if lists.last() == Some(&(depth, true)) && skip_row(&mut tokens) => continue,
            "," if lists.last() == Some(&(depth, false)) && skip_value(&mut tokens) => continue,
            _ => {}
        }
        if token.kind == Kind::Word && !token.is(&["IN", "VALUES"]) || token.text == ")" {
            let has_ended = |&mut (at, _): &mut (usize, bool)| {
                at > depth || (at == depth && token.kind == Kind::Word)
            };
            while lists.pop_if(has_ended).is_some() {}
        }
        if token.is_spaced && !text.is_empty() {
            text.push(' ');
        }
        text += match token.kind {
            Kind::Value => "?",
            _ => token.text,
        };
    }
    text
}

fn skip_value<'a>(tokens: &mut Peekable<impl Iterator<Item = Token<'a>>>) -> bool {
    let is_value = |token: &Token| matches!(token.kind, Kind::Value | Kind::Parameter);
    tokens.next_if(is_value).is_some()
}

fn skip_row<'a>(tokens: &mut Peekable<impl Iterator<Item = Token<'a>>>) -> bool {
    let is_row = tokens.next_if(|token| token.text == "(").is_some();
    let mut depth = usize::from(is_row);
    while depth > 0 {
        match tokens.next().map(|token| token.text) {
            Some("(") => depth += 1,
            Some(")") | None => depth -= 1,
            Some(_) => {}
        }
    }
    is_row
}

fn summary(sql: &str) -> String {
    let mut words = Vec::new();
    // Whether each open parenthesis holds a query. `extract(day FROM at)` names no table.
    let mut is_query = vec![false];
    let (mut tokens, mut previous) = (tokens(sql).peekable(), None::<Token>);
    while let Some(token) = tokens.next().filter(|_| words.len() < MAX_SUMMARY) {
        let follows = |any| previous.is_some_and(|previous| previous.is(any));
        let innermost = is_query.len() - 1;
        let mut names_table = token.is(&["FROM", "JOIN", "INTO"]) && !follows(&["DISTINCT"]);
        match token.text {
            "(" => is_query.push(false),
            ")" if innermost > 0 => is_query.truncate(innermost),
            _ if token.is(OPERATIONS) && !follows(&["FOR", "KEY", "DO", "THEN"]) => {
                words.push(token.text.to_ascii_uppercase());
                (is_query[innermost], names_table) = (true, token.is(&["UPDATE"]));
            }
            _ => {}
        }
        if names_table && is_query[innermost] {
            tokens.next_if(|token| token.is(&["ONLY", "LATERAL"]));
            words.extend(qualified_name(&mut tokens));
        }
        previous = Some(token);
    }
    words.join(" ")
}

fn qualified_name<'a>(tokens: &mut Peekable<impl Iterator<Item = Token<'a>>>) -> Option<String> {
    let is_word = |token: &Token| token.kind == Kind::Word;
    let mut name = tokens.next_if(is_word)?.text.to_owned();
    while tokens.next_if(|token| token.text == ".").is_some() {
        name.extend([".", tokens.next_if(is_word)?.text]);
    }
    Some(name)
}

#[cfg(test)]
mod tests;
