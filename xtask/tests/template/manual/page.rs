//! Reads a Markdown page as a list of steps for its reader.
//!
//! - In an `sh` block, each line is a command.
//! - In a `console` block, a line that starts with `$` is a command, and the lines below it are its
//!   output. A line of `...` stands for output that the page leaves out.
//! - A table cell that holds only a `cargo` command is a command.
//! - `<!-- test: COMMAND -->` is a command that the page does not show. It makes something that
//!   the reader is said to have already.
//! - A block whose first line is a comment with a path, such as `// src/primes.rs`, creates that
//!   file. A `diff` block edits the file instead, in hunks that `...` separates.

use std::{fs, path::Path};

use anyhow::{Context, Result, bail};
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

pub(super) enum Step {
    /// A command, and the lines of its output that the page shows.
    Run(String, Vec<String>),
    /// A file's path and its text.
    Write(String, String),
    /// A file's path, text that the file holds, and the text to put in its place.
    Edit(String, String, String),
}

pub(super) struct Page {
    pub(super) name: String,
    pub(super) steps: Vec<Step>,
}

impl Page {
    pub(super) fn read(folder: &Path, name: &str) -> Result<Self> {
        let text = fs::read_to_string(folder.join(name)).context(name.to_owned())?;
        Self::parse(name, &text)
    }

    pub(super) fn parse(name: &str, text: &str) -> Result<Self> {
        let events = Vec::from_iter(Parser::new_ext(text, Options::ENABLE_TABLES));
        let mut steps = Vec::new();
        for (index, event) in events.iter().enumerate() {
            match (event, &events[index + 1..]) {
                (Event::Start(Tag::CodeBlock(kind)), rest) => {
                    let code = String::from_iter(rest.iter().map_while(|event| match event {
                        Event::Text(text) => Some(&**text),
                        _ => None,
                    }));
                    steps.extend(block(kind, &code).context(name.to_owned())?);
                }
                (
                    Event::Start(Tag::TableCell),
                    [Event::Code(code), Event::End(TagEnd::TableCell), ..],
                ) if code.starts_with("cargo ") => steps.push(command(code)),
                (Event::Html(html), _) => {
                    let hidden = html.trim().strip_prefix("<!-- test: ");
                    steps.extend(hidden.and_then(|rest| rest.strip_suffix("-->").map(command)));
                }
                _ => {}
            }
        }
        let name = name.to_owned();
        Ok(Self { name, steps })
    }

    /// Each command, with the output that the page shows for it.
    pub(super) fn commands(&self) -> impl Iterator<Item = (&str, &[String])> {
        self.steps.iter().filter_map(|step| match step {
            Step::Run(command, shown) => Some((&**command, &**shown)),
            _ => None,
        })
    }

    /// Whether any command holds any of `words`.
    pub(super) fn uses(&self, words: &[&str]) -> bool {
        let mut commands = self.commands();
        commands.any(|(command, _)| words.iter().any(|word| command.contains(word)))
    }
}

fn block(kind: &CodeBlockKind, code: &str) -> Result<Vec<Step>> {
    let language = match kind {
        CodeBlockKind::Fenced(language) if !language.is_empty() => &**language,
        _ => bail!("name this block's language, so that no command is missed:\n{code}"),
    };
    let (comment, rest) = code.split_once('\n').unwrap_or_default();
    let path = comment.strip_prefix("// ").or(comment.strip_prefix("# "));
    let path = path.filter(|path| path.contains('/') && !path.contains(' '));
    let joined = code.replace("\\\n", "");
    let lines = joined.lines().filter(|line| !line.trim().is_empty());
    Ok(match (language, path) {
        ("sh" | "bash" | "shell", _) => Vec::from_iter(lines.map(command)),
        ("console", _) => session(lines)?,
        ("diff", Some(path)) => {
            let edit = |hunk| Step::Edit(path.into(), side(hunk, '-'), side(hunk, '+'));
            Vec::from_iter(rest.split("...\n").map(edit))
        }
        (_, Some(path)) => vec![Step::Write(path.into(), rest.into())],
        (_, None) => Vec::new(),
    })
}

fn command(line: &str) -> Step {
    Step::Run(line.into(), Vec::new())
}

fn session<'a>(lines: impl Iterator<Item = &'a str>) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    for line in lines.filter(|line| *line != "...") {
        match (line.strip_prefix("$ "), steps.last_mut()) {
            (Some(typed), _) => steps.push(command(typed)),
            (None, Some(Step::Run(_, shown))) => shown.push(line.into()),
            (None, _) => bail!("a `console` block must start with `$ `, not with: {line}"),
        }
    }
    Ok(steps)
}

/// The text before (`-`) or after (`+`) a hunk.
fn side(hunk: &str, sign: char) -> String {
    hunk.split_inclusive('\n')
        .filter_map(|line| line.strip_prefix([' ', sign]))
        .collect()
}
