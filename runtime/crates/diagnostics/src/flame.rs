//! Draws a profile as a flame graph: one SVG file, with callers above the functions they call.

use std::fmt::{self, Write};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::tree::{Node, NodeId, Profile, ROOT};

const TOP: usize = 96;
const ROW: usize = 18;
/// Narrower frames are left out, which bounds the file's size.
const MIN_SHARE: f64 = 0.001;
/// A function only passes a call on if one callee has this share of the function's samples.
const PASSES_ON: f64 = 0.95;
/// The rows of routes and of threads.
const LABEL_ROWS: usize = 2;

/// A frame's place in the graph. `before` samples lie to the left of the frame.
struct Placed<'a> {
    node: &'a Node,
    row: usize,
    before: u32,
}

pub(super) fn draw(
    profile: &Profile,
    service: &str,
    seconds: u64,
    out: &mut impl Write,
) -> fmt::Result {
    let (frames, total) = (lay_out(profile), profile.node(ROOT).samples);
    let rows = frames.iter().map(|frame| frame.row + 1).max().unwrap_or(0);
    let title = match total {
        0 => format!("{service}: CPU profile of {seconds} s, in which no CPU was used"),
        _ => format!("{service}: CPU profile of {seconds} s, {total} samples"),
    };
    let page = include_str!("flame.svg")
        .replace("{height}", &(TOP + (rows + 1) * ROW).to_string())
        .replace("{title}", &escape(&title));
    let (head, tail) = page.split_once("{frames}").unwrap_or_default();
    out.write_str(head)?;
    frames
        .iter()
        .try_for_each(|frame| frame.write(total, out))?;
    out.write_str(tail)
}

fn lay_out(profile: &Profile) -> Vec<Placed<'_>> {
    let least = MIN_SHARE * f64::from(profile.node(ROOT).samples);
    let mut placed = Vec::new();
    // Each node whose children are yet to be placed, with their row and their left edge.
    let mut pending = vec![(ROOT, 0, 0)];
    while let Some((parent, row, mut before)) = pending.pop() {
        let parent = profile.node(parent);
        for &id in &parent.children {
            let node = profile.node(id);
            if f64::from(node.samples) >= least {
                let is_shown =
                    row < LABEL_ROWS || parent.frame.is_own() || is_worth_a_row(profile, id);
                placed.extend(is_shown.then_some(Placed { node, row, before }));
                pending.push((id, row + usize::from(is_shown), before));
            }
            before += node.samples;
        }
    }
    placed
}

/// Whether a frame is worth a row. The server's frames between a thread and a handler would
/// otherwise fill the first screens.
fn is_worth_a_row(profile: &Profile, id: NodeId) -> bool {
    let widest = |node: &&Node| {
        let children = node.children.iter().map(|id| profile.node(*id));
        children.max_by_key(|child| child.samples)
    };
    let node = profile.node(id);
    let passed_on = widest(&node).map_or(0, |child| child.samples);
    if node.frame.is_own() || f64::from(passed_on) < PASSES_ON * f64::from(node.samples) {
        return true;
    }
    let mut main_path = std::iter::successors(Some(node), widest);
    !is_plumbing(&node.frame.function) && !main_path.any(|node| node.frame.is_own())
}

impl Placed<'_> {
    fn write(&self, total: u32, out: &mut impl Write) -> fmt::Result {
        let Node { frame, samples, .. } = self.node;
        let [x, width] = [self.before, *samples].map(|n| f64::from(n) * 100.0 / f64::from(total));
        let y = TOP + self.row * ROW;
        // The functions of one crate share a colour.
        let origin = frame
            .function
            .trim_start_matches(['<', '&'])
            .split("::")
            .next();
        let hue = 150 + BuildHasherDefault::<DefaultHasher>::default().hash_one(origin) % 110;
        let class = match self.row {
            ..LABEL_ROWS => "label",
            _ if frame.is_own() => "own",
            _ => "library",
        };
        let name = escape(&frame.to_string());
        writeln!(
            out,
            "<svg x=\"{x:.4}%\" y=\"{y}\" width=\"{width:.4}%\" height=\"{ROW}\" class=\"{class}\">\
             <title>{name}: {samples} samples, {width:.1}%</title>\
             <rect width=\"100%\" height=\"100%\" fill=\"hsl({hue},45%,85%)\"/>\
             <text x=\"4\" y=\"13\">{name}</text></svg>"
        )
    }
}

fn escape(text: &str) -> String {
    let is_not_xml = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    let text = text.replace('&', "&amp;").replace('<', "&lt;");
    text.replace('>', "&gt;").replace(is_not_xml, "?")
}

/// Whether a function belongs to the scaffolding under every thread and task. A generic
/// function that was inlined may have no path to tell by, and counts as scaffolding too.
fn is_plumbing(name: &str) -> bool {
    let name = name.trim_start_matches(['<', '&']);
    let origins = [
        "_", "[", "std::", "core::", "alloc::", "tokio::", "futures_",
    ];
    origins.iter().any(|origin| name.starts_with(origin))
        || name
            .split_once('<')
            .is_some_and(|(path, _)| !path.contains("::"))
}

#[cfg(test)]
mod tests;
