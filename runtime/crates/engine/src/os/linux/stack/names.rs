//! Turns the addresses of stacks into functions, files and lines.

use std::collections::HashMap;
use std::ops::Range;

use super::dwarf;
use super::image::{Image, Mapping, Memory};
use super::instructions::call_target;
use crate::os::frame::Frame;
use crate::os::linux::memory;
use crate::os::types::Stack;

/// The addresses that [`Names::resolve`] remembers.
const REMEMBERED: usize = 1024;

/// What has been learnt about addresses of stacks.
#[derive(Default)]
pub struct Names(HashMap<usize, Site>);

struct Site {
    /// The function that holds the address, and then those that are inlined there.
    frames: Box<[Frame]>,
    /// The function that is called from there, and its code.
    callee: Option<(Frame, Range<usize>)>,
}

/// What one file says of one address.
struct Found {
    frames: Vec<Frame>,
    function: Option<Range<usize>>,
}

impl Names {
    /// A stack's frames, innermost first. One that repeats costs no reading.
    pub(crate) fn resolve(&mut self, Stack(addresses): &Stack) -> Vec<Frame> {
        if self.0.len() > REMEMBERED {
            self.0.clear();
        }
        self.learn(addresses.iter().copied());
        let at = |(i, &address)| self.frames(address, addresses.get(i + 1).copied());
        let each = addresses.iter().enumerate().map(at);
        each.flat_map(|frames| frames.into_iter().rev()).collect()
    }

    /// Slow if any address is new, and hardly slower for many: it reads the program's file.
    pub fn learn(&mut self, addresses: impl Iterator<Item = usize>) {
        let mut new = Vec::from_iter(addresses.filter(|at| !self.0.contains_key(at)));
        if new.is_empty() {
            return;
        }
        new.sort_unstable();
        new.dedup();
        let memory = Memory::open().ok();
        let target = |after: &usize| call_target(memory.as_ref()?, *after);
        let targets = Vec::from_iter(new.iter().map(target));
        let instructions = new.iter().map(|after| after.wrapping_sub(1));
        let found = find(
            instructions
                .chain(targets.iter().flatten().copied())
                .collect(),
        );

        for (after, target) in new.into_iter().zip(targets) {
            let Some(here) = found.get(&after.wrapping_sub(1)) else {
                continue;
            };
            let callee = target.and_then(|target| {
                let there = found.get(&target)?;
                let code = there.function.clone().filter(|code| code.start == target)?;
                Some((there.frames.first()?.clone(), code))
            });
            let frames = here.frames.as_slice().into();
            self.0.insert(after, Site { frames, callee });
        }
        drop(found);
        memory::trim();
    }

    /// The frames at an address that has been learnt, outermost first. `caller` is the address
    /// that comes after it in its stack.
    ///
    /// A function that ends in a tail call leaves the stack. It is put back, at its first line, if
    /// the caller's instruction names it.
    pub fn frames(&self, address: usize, caller: Option<usize>) -> Vec<Frame> {
        let callee = caller.and_then(|caller| self.0.get(&caller)?.callee.as_ref());
        let gone = callee.filter(|(_, code)| !code.contains(&address.wrapping_sub(1)));
        let mut frames = Vec::from_iter(gone.map(|(frame, _)| frame.clone()));
        match self.0.get(&address) {
            Some(site) => frames.extend_from_slice(&site.frames),
            None => frames.push(Frame::named("[unknown]")),
        }
        frames
    }
}

/// Leaves out addresses that hold no code.
fn find(mut addresses: Vec<usize>) -> HashMap<usize, Found> {
    addresses.sort_unstable();
    addresses.dedup();
    let mut all = HashMap::new();
    for mapping in Mapping::all(|one| one.is_code).unwrap_or_default() {
        let inside = &addresses[super::image::within(&addresses, &mapping.range)];
        let image = (!inside.is_empty()).then(|| Image::open(&mapping));
        let found = image.flatten().map(|image| in_image(&image, inside));
        let (mut found, nameless) = (found.into_iter().flatten(), Frame::named(mapping.name()));
        all.extend(inside.iter().map(|&address| {
            let nothing = || Found {
                frames: vec![nameless.clone()],
                function: None,
            };
            (address, found.next().flatten().unwrap_or_else(nothing))
        }));
    }
    all
}

/// Paths in its type parameters do not count.
fn has_path(function: &str) -> bool {
    let (name, _) = function.split_once('<').unwrap_or((function, ""));
    name.is_empty() || name.contains("::")
}

fn in_image(image: &Image, addresses: &[usize]) -> Vec<Option<Found>> {
    let addresses = Vec::from_iter(addresses.iter().map(|at| at.wrapping_sub(image.bias)));
    let in_memory = |at: usize| at.wrapping_add(image.bias);
    let mut names = HashMap::new();
    let symbols = image.symbols(&addresses).into_iter();
    let found = (symbols.zip(dwarf::frames(image, &addresses))).map(|(symbol, mut frames)| {
        // Without a path, the name in the debug information says less than the symbol.
        if let Some(symbol) = &symbol
            && (frames.first()).is_none_or(|frame| !has_path(&frame.function))
        {
            let read = || dwarf::demangle(&symbol.name().unwrap_or_default());
            let name = names.entry(symbol.range.start).or_insert_with(read).clone();
            match frames.first_mut() {
                Some(frame) => frame.function = name,
                None => frames.push(Frame::named(name)),
            }
        }
        let function = symbol.map(|one| in_memory(one.range.start)..in_memory(one.range.end));
        (!frames.is_empty()).then_some(Found { frames, function })
    });
    found.collect()
}
