//! Turns addresses into frames, by running the symbolizer on each file that holds some of them.

use std::collections::{BTreeSet, HashSet};
use std::hash::Hash;
use std::io;
use std::sync::Arc;

use bosun_engine::os::stack::{Frame, SourceFile};

use super::lookup::FoundFrame;
use super::mapping::Mapping;
use super::symbolizer;
use crate::stack::Names;

/// Adds `addresses` to `names`. The symbolizer may take `allowance` bytes of memory.
pub(in crate::stack) fn name(
    addresses: &BTreeSet<usize>,
    allowance: usize,
    names: &mut Names,
) -> io::Result<()> {
    let mut outcome = Ok(());
    for mapping in Mapping::all(|one| one.is_code)? {
        let inside = addresses.range(mapping.range.start + 1..=mapping.range.end);
        let inside = Vec::from_iter(inside.copied());
        if !inside.is_empty() {
            outcome = outcome.and(name_in(&mapping, &inside, allowance, names));
        }
    }
    outcome
}

fn name_in(
    mapping: &Mapping,
    addresses: &[usize],
    allowance: usize,
    Names(names): &mut Names,
) -> io::Result<()> {
    let nameless = Frame::named(mapping.name());
    names.extend(addresses.iter().map(|at| (*at, vec![nameless.clone()])));
    let Some(path) = mapping.file() else {
        return Ok(());
    };
    // A return address may belong to the next line, but the byte before it is part of the call.
    let offsets = Vec::from_iter(addresses.iter().map(|at| mapping.file_offset(at - 1)));
    let (mut functions, mut files) = (HashSet::new(), HashSet::new());
    let mut frame = |found: FoundFrame| Frame {
        function: match &*found.function {
            "" => Arc::clone(&nameless.function),
            name => intern(&mut functions, name.into()),
        },
        file: (found.file)
            .map(|(path, is_own)| intern(&mut files, Arc::new(SourceFile { path, is_own }))),
        line: found.line,
    };
    symbolizer::run(path, &offsets, allowance, |position, found| {
        let frames = found.into_iter().map(&mut frame).collect();
        names.insert(addresses[position], frames);
    })
}

/// Returns the copy of `value` that is in `seen`. A profile has each name in many frames.
fn intern<T: Hash + Eq + ?Sized>(seen: &mut HashSet<Arc<T>>, value: Arc<T>) -> Arc<T> {
    let shared = seen.get(&value).cloned().unwrap_or(value);
    seen.insert(Arc::clone(&shared));
    shared
}
