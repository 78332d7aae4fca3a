//! Reads the marks on the tree: a row for each value, and a problem for each fault.

use super::Scope;
use super::marks::misspelt;
use crate::problem::{Problem, closest};
use crate::secret::{HIDDEN, holds_credentials, sounds_secret};
use crate::tree::{Fault, Node, Origin, Privacy, Row, Shape, fingerprint};

pub(super) fn collect(
    root: &Node,
    aliases: &[(String, String)],
    scope: Scope,
) -> (Vec<Row>, Vec<Problem>) {
    let mut findings = Findings {
        aliases,
        scope,
        rows: Vec::new(),
        problems: Vec::new(),
    };
    findings.visit(root, &[]);
    (findings.rows, findings.problems)
}

struct Findings<'a> {
    aliases: &'a [(String, String)],
    scope: Scope,
    rows: Vec<Row>,
    problems: Vec<Problem>,
}

impl Findings<'_> {
    fn visit(&mut self, node: &Node, path: &[&str]) {
        self.fault(node, path);
        let is_whole = self.scope == Scope::Whole;
        match &node.shape {
            Shape::Table(table) => {
                for (key, child) in table {
                    self.visit(child, &[path, &[key]].concat());
                }
            }
            Shape::Struct {
                fields,
                known,
                unknown,
            } => {
                for field in *fields {
                    let path = [path, &[field]].concat();
                    match known.get(*field) {
                        Some(child) => self.visit(child, &path),
                        None => self.row(
                            &path,
                            "(unset)".into(),
                            &Node::new(Origin::Default, Shape::Absent),
                        ),
                    }
                }
                for (key, child) in unknown.iter().filter(|_| is_whole) {
                    let meant = misspelt(key, fields).filter(|field| {
                        !known.get(*field).is_some_and(|node| node.origin.is_given())
                    });
                    self.unknown(child, &[path, &[key]].concat(), fields, meant);
                }
            }
            Shape::List(items) => {
                // The list has the one row; its items can only add problems.
                let rows = self.rows.len();
                items.iter().for_each(|item| self.visit(item, path));
                self.rows.truncate(rows);
                self.row(path, shown(node, path).unwrap_or(HIDDEN.into()), node);
            }
            Shape::Scalar(_) => self.row(path, shown(node, path).unwrap_or(HIDDEN.into()), node),
            Shape::Absent => self.row(path, "(missing)".into(), node),
        }
    }

    fn row(&mut self, path: &[&str], value: String, node: &Node) {
        self.rows.push(Row {
            variable: variable(path),
            value: match &node.mounted {
                Some(file) => format!("(read from {file})"),
                None => value,
            },
            origin: node.origin.clone(),
            fingerprint: fingerprint(&format!("{:?}", texts(node))),
            refused: matches!(node.fault, Some(Fault::Invalid(_) | Fault::Custom(_))),
            about: None,
        });
    }

    fn fault(&mut self, node: &Node, path: &[&str]) {
        let value = shown(node, path);
        let advice = match &node.fault {
            None => return,
            Some(Fault::Missing) => self.how_to_set(path),
            Some(Fault::Invalid(advice)) => advice.clone(),
            Some(Fault::Custom(message)) if value.is_none() && quotes(message, node) => {
                "is not valid, and the reason would show a secret; check its form".into()
            }
            Some(Fault::Custom(message)) => format!("is not valid: {message}"),
        };
        let label = match node.shape {
            Shape::Table(_) | Shape::Struct { .. } if path.is_empty() => "APP_*".into(),
            Shape::Table(_) | Shape::Struct { .. } => format!("{}__*", variable(path)),
            _ => node.origin.label(&variable(path)),
        };
        self.problems
            .push(match node.mounted.as_ref().or(value.as_ref()) {
                Some(value) => Problem::new(&label, value, advice),
                None => Problem::about(&label, advice),
            });
    }

    fn how_to_set(&self, path: &[&str]) -> String {
        let (name, key) = (variable(path), path.join("."));
        let aliases = self
            .aliases
            .iter()
            .filter(|(field, _)| field.replace("__", ".") == key);
        let aliases: String = aliases.map(|(_, alias)| format!(" or {alias}")).collect();
        format!(
            "is missing; set it{aliases}, name a file in {name}_FILE, or put {key} under [app] in the settings file"
        )
    }

    /// A stray key in the file is a mistake. A stray variable may be the platform's.
    fn unknown(&mut self, node: &Node, path: &[&str], fields: &[&str], meant: Option<&str>) {
        let Some((key, parent)) = path.split_last() else {
            return;
        };
        let advice = match (&node.origin, meant) {
            (origin, _) if origin.is_document() => match closest(key, fields.iter().copied()) {
                Some(field) => format!("did you mean {field}?"),
                None if fields.is_empty() => "it has none, so remove this".into(),
                None => format!("use one of {}", fields.join(", ")),
            },
            (Origin::Alias(_), _) => format!("`.alias(..)` names {key}, which is not a field"),
            (_, Some(field)) => format!("did you mean {}?", variable(&[parent, &[field]].concat())),
            (_, None) => return self.row(path, "(not a setting; ignored)".into(), node),
        };
        let label = node.origin.label(&variable(path));
        self.problems.push(Problem::about(
            &label,
            format!("is not one of this service's settings; {advice}"),
        ));
    }
}

/// `["db", "maxIdle"]` is `APP_DB__MAX_IDLE`.
fn variable(path: &[&str]) -> String {
    let mut name = String::from("APP_");
    let mut previous = '_';
    for c in path.join("__").replace('-', "_").chars() {
        if c.is_uppercase() && previous.is_lowercase() {
            name.push('_');
        }
        name.extend(c.to_uppercase());
        previous = c;
    }
    name
}

/// The value as text, if it is safe to print.
fn shown(node: &Node, path: &[&str]) -> Option<String> {
    let text = match &node.shape {
        Shape::Scalar(scalar) if node.privacy == Privacy::Plain => scalar.to_string(),
        Shape::List(items) => items
            .iter()
            .map(|item| shown(item, path))
            .collect::<Option<Vec<_>>>()?
            .join(","),
        _ => return None,
    };
    (!sounds_secret(&variable(path)) && !holds_credentials(&text)).then_some(text)
}

fn texts(node: &Node) -> Vec<String> {
    match &node.shape {
        Shape::Scalar(scalar) => vec![scalar.to_string()],
        _ => node.children().into_iter().flat_map(texts).collect(),
    }
}

/// Whether `message` repeats a value under `node`, or a telling part of one.
fn quotes(message: &str, node: &Node) -> bool {
    texts(node)
        .iter()
        .filter(|text| !text.is_empty())
        .any(|text| {
            let mut parts = text
                .split(|c: char| !c.is_alphanumeric())
                .filter(|part| part.len() >= 4);
            message.contains(text.as_str()) || parts.any(|part| message.contains(part))
        })
}
