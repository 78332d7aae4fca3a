//! A profile's samples, by call path, in bounded memory.

use std::collections::HashMap;
use std::fmt::{self, Write};
use std::hash::Hash;
use std::sync::Arc;

use bosun_engine::os::stack::{Frame, Stack};

use crate::stack::Stacks;

const MAX_ADDRESSES: usize = 20_000;
const MAX_FRAMES: usize = 50_000;
/// Room beyond the limit on addresses, so that a late route or thread still gets its own row.
const MAX_LABELS: usize = 4_000;
const TRUNCATED: &str = "[too many distinct stacks]";

/// A node's position. A child's position comes after its parent's.
pub(super) type NodeId = u32;
pub(super) const ROOT: NodeId = 0;

struct Tree<K> {
    /// Each node's samples, without its children's.
    samples: Vec<u32>,
    children: HashMap<(NodeId, K), NodeId>,
}

impl<K> Default for Tree<K> {
    fn default() -> Self {
        let (samples, children) = (vec![0], HashMap::new());
        Self { samples, children }
    }
}

impl<K: Hash + Eq> Tree<K> {
    /// Follows a path and adds its new nodes. At the limit, fails with the last node reached.
    fn descend(
        &mut self,
        from: NodeId,
        path: impl IntoIterator<Item = K>,
        limit: usize,
    ) -> Result<NodeId, NodeId> {
        path.into_iter().try_fold(from, |parent, key| {
            let (key, next) = ((parent, key), self.samples.len());
            match self.children.get(&key) {
                Some(known) => Ok(*known),
                None if next >= limit => Err(parent),
                None => {
                    self.children.insert(key, next as NodeId);
                    self.samples.push(0);
                    Ok(next as NodeId)
                }
            }
        })
    }

    /// Each node but the root, in order, with its parent and its samples.
    fn into_nodes(self) -> impl Iterator<Item = (NodeId, K, u32)> {
        let mut nodes = Vec::from_iter(self.children);
        nodes.sort_unstable_by_key(|(_, id)| *id);
        (nodes.into_iter()).map(move |((parent, key), id)| (parent, key, self.samples[id as usize]))
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Step {
    Label(Arc<str>),
    Address(usize),
}

/// A profile whose addresses have no names yet.
#[derive(Default)]
pub(super) struct Recording(Tree<Step>);

impl Recording {
    pub(super) fn add(&mut self, labels: [&str; 2], Stack(addresses): &Stack, samples: u32) {
        let (tree, limit) = (&mut self.0, MAX_ADDRESSES + MAX_LABELS);
        let labels = labels.map(|label| Step::Label(label.into()));
        let addresses = addresses.iter().rev().copied().map(Step::Address);
        let (Ok(node) | Err(node)) = (tree.descend(ROOT, labels, limit))
            .and_then(|thread| tree.descend(thread, addresses, MAX_ADDRESSES))
            .or_else(|last| tree.descend(last, [Step::Label(TRUNCATED.into())], limit));
        tree.samples[node as usize] += samples;
    }

    /// Names the addresses, which is slow.
    pub(super) fn resolve(self, stacks: &Stacks) -> Profile {
        Profile::new(self.into_frames(stacks))
    }

    fn into_frames(self, stacks: &Stacks) -> Tree<Frame> {
        let address = |step: &Step| match step {
            Step::Address(address) => Some(*address),
            Step::Label(_) => None,
        };
        let names = stacks.names_of(self.0.children.keys().filter_map(|(_, step)| address(step)));

        let mut named = Tree::default();
        // For each node of the recording so far, its node in `named`.
        let mut done = vec![Ok(ROOT)];
        for (parent, step, samples) in self.0.into_nodes() {
            let parent = done[parent as usize];
            let frames = match &step {
                Step::Label(label) => vec![Frame::named(Arc::clone(label))],
                Step::Address(address) => names.at(*address),
            };
            // A library's function is one frame, whichever of its lines runs.
            let frames = frames.into_iter().rev().map(|frame| match frame.is_own() {
                true => frame,
                false => Frame::named(frame.function),
            });
            let node = parent.and_then(|parent| named.descend(parent, frames, MAX_FRAMES));
            let (Ok(counted) | Err(counted)) = node;
            named.samples[counted as usize] += samples;
            done.push(node);
        }
        named
    }
}

/// Under the root are routes, then groups of threads, then functions from the outermost in.
pub(super) struct Profile(Vec<Node>);

pub(super) struct Node {
    pub(super) frame: Frame,
    /// The node's own samples and those of its descendants.
    pub(super) samples: u32,
    /// Sorted by name.
    pub(super) children: Vec<NodeId>,
}

impl Profile {
    fn new(tree: Tree<Frame>) -> Self {
        let root = (ROOT, Frame::named(""), tree.samples[0]);
        let (mut parents, mut nodes) = (Vec::new(), Vec::with_capacity(tree.samples.len()));
        for (parent, frame, samples) in [root].into_iter().chain(tree.into_nodes()) {
            parents.push(parent as usize);
            nodes.push(Node {
                frame,
                samples,
                children: Vec::new(),
            });
        }
        for (id, parent) in parents.into_iter().enumerate().skip(1).rev() {
            nodes[parent].samples += nodes[id].samples;
            let siblings = &nodes[parent].children;
            let place =
                siblings.partition_point(|one| nodes[*one as usize].frame < nodes[id].frame);
            nodes[parent].children.insert(place, id as NodeId);
        }
        Self(nodes)
    }

    #[cfg(test)]
    pub(super) fn of(paths: impl IntoIterator<Item = (Vec<Frame>, u32)>) -> Self {
        let mut tree = Tree::default();
        for (path, samples) in paths {
            let node = tree.descend(ROOT, path, usize::MAX).unwrap();
            tree.samples[node as usize] += samples;
        }
        Self::new(tree)
    }

    pub(super) fn node(&self, id: NodeId) -> &Node {
        &self.0[id as usize]
    }

    /// Writes a line for each call path, in the format that speedscope and other viewers read.
    pub(super) fn write_folded(&self, out: &mut impl Write) -> fmt::Result {
        let mut path = String::new();
        // Each node that is yet to be written, with the length of its parent's path.
        let mut pending = vec![(ROOT, 0)];
        while let Some((id, length)) = pending.pop() {
            let node = self.node(id);
            path.truncate(length);
            path.push_str(if length == 0 { "" } else { ";" });
            // The name of an array type contains `;`, which is the format's separator.
            let name = node.frame.to_string().replace(';', ",");
            path.push_str(&name.replace(char::is_control, "?"));
            let children = node.children.iter();
            let below: u32 = children.clone().map(|id| self.node(*id).samples).sum();
            if node.samples > below && id != ROOT {
                writeln!(out, "{path} {}", node.samples - below)?;
            }
            pending.extend(children.rev().map(|child| (*child, path.len())));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
