//! Finds the inlined functions, files and lines at addresses, in one pass over their DWARF units.
//!
//! It builds no index, as `addr2line` and `backtrace` do: theirs takes tens of megabytes.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use gimli::{
    AttributeValue, DebugInfoOffset, DebuggingInformationEntry, Dwarf, Error, Reader, Result,
    UnitOffset, constants as dw,
};

use super::image::{Image, within};
use super::reader::FileReader;
use super::source;
use crate::os::frame::{Frame, SourceFile};

/// With its type parameters, the name of a future can run to pages.
const MAX_NAME_BYTES: usize = 240;
/// Units that are kept parsed, since names refer from one to another.
const MAX_UNITS: usize = 8;

type Unit = gimli::Unit<FileReader>;
type Entry = DebuggingInformationEntry<FileReader>;

pub(super) fn demangle(symbol: &str) -> Arc<str> {
    let name = format!("{:#}", rustc_demangle::demangle(symbol));
    name[..name.floor_char_boundary(MAX_NAME_BYTES)].into()
}

/// For each of these sorted addresses of the file, the function that holds it and then those that
/// are inlined there. What cannot be read gives no frames.
pub(super) fn frames(image: &Image, addresses: &[usize]) -> Vec<Vec<Frame>> {
    let Ok(dwarf) = Dwarf::load(|id| Ok::<_, std::convert::Infallible>(image.section(id.name()).1));
    let mut frames = vec![Vec::new(); addresses.len()];
    let mut functions = Functions::new(&dwarf);
    for (unit, positions) in units(&dwarf, addresses).unwrap_or_default() {
        let own = Vec::from_iter(positions.iter().map(|&position| addresses[position]));
        let found = unit_frames(&dwarf, unit, &own, &mut functions).unwrap_or_default();
        for (position, found) in positions.into_iter().zip(found) {
            frames[position] = found;
        }
    }
    frames
}

/// The positions of those `addresses` that lie in a range of code. The linker moves the code that
/// it discards to address 0.
fn hits(addresses: &[usize], begin: u64, end: u64) -> std::ops::Range<usize> {
    match begin {
        0 => 0..0,
        _ => within(addresses, &(begin as usize..end as usize)),
    }
}

/// The positions of the addresses in each unit, by the unit's offset.
fn units(dwarf: &Dwarf<FileReader>, addresses: &[usize]) -> Result<BTreeMap<usize, Vec<usize>>> {
    let mut owners = vec![None; addresses.len()];
    for header in dwarf.debug_aranges.headers() {
        let header = header?;
        for range in header.entries() {
            let range = range?.range();
            owners[hits(addresses, range.begin, range.end)].fill(Some(header.debug_info_offset()));
        }
    }
    let mut units = BTreeMap::<_, Vec<_>>::new();
    for (position, owner) in owners.into_iter().enumerate() {
        if let Some(DebugInfoOffset(unit)) = owner {
            units.entry(unit).or_default().push(position);
        }
    }
    Ok(units)
}

/// A file's number in its unit, and a line.
type Place = Option<(u64, u32)>;

/// A function that holds an address.
#[derive(Clone, Copy)]
struct Scope {
    /// The offset of the entry that names it.
    function: usize,
    /// Where it is inlined.
    call: Place,
}

fn unit_frames(
    dwarf: &Dwarf<FileReader>,
    offset: usize,
    addresses: &[usize],
    functions: &mut Functions<'_>,
) -> Result<Vec<Vec<Frame>>> {
    let unit = dwarf.unit(dwarf.unit_header(DebugInfoOffset(offset))?)?;
    let scopes = scopes(dwarf, &unit, addresses)?;
    let places = places(&unit, addresses)?;
    // In the order of the file, which the cache likes best.
    let mut wanted = Vec::from_iter(scopes.iter().flatten().map(|scope| scope.function));
    wanted.sort_unstable();
    wanted.into_iter().for_each(|at| drop(functions.name(at)));

    let mut files = HashMap::new();
    let frames = scopes.into_iter().zip(places).map(|(scopes, innermost)| {
        // A function is at the place where the next is inlined.
        let places = scopes.iter().skip(1).map(|scope| scope.call);
        let mut names = Vec::from_iter(scopes.iter().map(|scope| functions.name(scope.function)));
        // Line tables alone describe no function that has nothing inlined. Its symbol names it.
        if names.is_empty() && innermost.is_some() {
            names.push("[unknown]".into());
        }
        let frame = |(function, place): (Arc<str>, Place)| Frame {
            function,
            file: place.and_then(|(number, _)| {
                let read = || file(dwarf, &unit, number).map(Arc::new);
                files.entry(number).or_insert_with(read).clone()
            }),
            line: place.map_or(0, |(_, line)| line),
        };
        Vec::from_iter(names.into_iter().zip(places.chain([innermost])).map(frame))
    });
    Ok(frames.collect())
}

/// The functions that hold each address, outermost first.
fn scopes(dwarf: &Dwarf<FileReader>, unit: &Unit, addresses: &[usize]) -> Result<Vec<Vec<Scope>>> {
    let mut scopes = vec![Vec::new(); addresses.len()];
    let mut missing = addresses.len();
    // The depth of the function being passed over, which holds none of the addresses.
    let mut passing = isize::MAX;
    let mut entries = unit.entries_raw(None)?;
    while !entries.is_empty() {
        let (depth, offset) = (entries.next_depth(), entries.next_offset());
        let Some(kind) = entries.read_abbreviation()? else {
            continue;
        };
        if depth <= passing {
            passing = isize::MAX;
        }
        let has_code = || {
            let mut names = kind.attributes().iter().map(|spec| spec.name());
            names.any(|name| name == dw::DW_AT_low_pc || name == dw::DW_AT_ranges)
        };
        let is_inlined = kind.tag() == dw::DW_TAG_inlined_subroutine;
        if depth > passing || !(is_inlined || kind.tag() == dw::DW_TAG_subprogram && has_code()) {
            entries.skip_attributes(kind.attributes())?;
            continue;
        }
        if missing == 0 && !is_inlined {
            break;
        }
        let mut attributes = Vec::new();
        entries.read_attributes(kind.attributes(), &mut attributes)?;
        let entry = Entry::new(kind.tag(), kind.has_children(), attributes, offset);
        let number = |name| entry.attr(name)?.udata_value();
        let line = number(dw::DW_AT_call_line).unwrap_or(0) as u32;
        let scope = Scope {
            function: origin(unit, &entry).unwrap_or(unit.offset().0 + offset.0),
            call: number(dw::DW_AT_call_file).map(|file| (file, line)),
        };
        passing = depth;
        for range in dwarf.die_ranges(unit, &entry)? {
            let range = range?;
            for held in &mut scopes[hits(addresses, range.begin, range.end)] {
                missing -= usize::from(held.is_empty());
                held.push(scope);
                passing = isize::MAX;
            }
        }
    }
    Ok(scopes)
}

/// Each address's place in its innermost function.
fn places(unit: &Unit, addresses: &[usize]) -> Result<Vec<Place>> {
    let mut places = vec![None; addresses.len()];
    let mut missing = addresses.len();
    let mut rows = unit.line_program.clone().ok_or(Error::Io)?.rows();
    // Where the current sequence began, and its last row.
    let mut last: Option<(u64, u64, Place)> = None;
    while missing > 0
        && let Some((_, row)) = rows.next_row()?
    {
        if let Some((1.., begin, place)) = last {
            for found in &mut places[hits(addresses, begin, row.address())] {
                missing -= usize::from(found.is_none());
                *found = place;
            }
        }
        let sequence = last.map_or(row.address(), |(sequence, ..)| sequence);
        let line = row.line().map_or(0, |line| line.get() as u32);
        let place = Some((row.file_index(), line));
        last = (!row.end_sequence()).then_some((sequence, row.address(), place));
    }
    Ok(places)
}

fn file(dwarf: &Dwarf<FileReader>, unit: &Unit, number: u64) -> Option<SourceFile> {
    let text = |bytes: FileReader| bytes.to_string_lossy().ok().map(|s| PathBuf::from(&*s));
    let value = |value| text(dwarf.attr_string(unit, value).ok()?);
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(number)?;
    let root = unit.comp_dir.clone().and_then(text).unwrap_or_default();
    let folder = file.directory(header).and_then(value).unwrap_or_default();
    let path = root.join(folder).join(value(file.path_name())?);
    Some(source::file(&path, &root))
}

/// The offset of the entry that this one is an instance or the definition of.
fn origin(unit: &Unit, entry: &Entry) -> Option<usize> {
    let value = entry.attr_value(dw::DW_AT_abstract_origin);
    match value.or_else(|| entry.attr_value(dw::DW_AT_specification))? {
        AttributeValue::UnitRef(offset) => Some(unit.offset().0 + offset.0),
        AttributeValue::DebugInfoRef(offset) => Some(offset.0),
        _ => None,
    }
}

/// Functions' names, by the offsets of their entries.
struct Functions<'a> {
    dwarf: &'a Dwarf<FileReader>,
    /// Where each unit starts.
    starts: Vec<usize>,
    units: HashMap<usize, Unit>,
    names: HashMap<usize, Arc<str>>,
}

impl<'a> Functions<'a> {
    fn new(dwarf: &'a Dwarf<FileReader>) -> Self {
        let headers = dwarf.units().map_while(Result::ok);
        Self {
            dwarf,
            starts: headers.map(|header| header.offset().0).collect(),
            units: HashMap::new(),
            names: HashMap::new(),
        }
    }

    fn name(&mut self, offset: usize) -> Arc<str> {
        if !self.names.contains_key(&offset) {
            let name = self.read(offset).unwrap_or_else(|| "[unknown]".into());
            self.names.insert(offset, name);
        }
        Arc::clone(&self.names[&offset])
    }

    /// The linkage name has the function's path. Line tables alone have only its last part.
    fn read(&mut self, mut offset: usize) -> Option<Arc<str>> {
        let dwarf = self.dwarf;
        // An inlined instance leads to a definition, and that to a declaration.
        for _ in 0..3 {
            let unit = self.unit_at(offset)?;
            let entry = unit.entry(UnitOffset(offset - unit.offset().0)).ok()?;
            let name = entry.attr_value(dw::DW_AT_linkage_name);
            if let Some(name) = name.or_else(|| entry.attr_value(dw::DW_AT_name)) {
                let name = dwarf.attr_string(unit, name).ok()?;
                return Some(demangle(&name.to_string_lossy().ok()?));
            }
            offset = origin(unit, &entry)?;
        }
        None
    }

    fn unit_at(&mut self, offset: usize) -> Option<&Unit> {
        let later = self.starts.partition_point(|start| *start <= offset);
        let start = *self.starts[..later].last()?;
        if !self.units.contains_key(&start) {
            if self.units.len() == MAX_UNITS {
                self.units.clear();
            }
            let header = self.dwarf.unit_header(DebugInfoOffset(start)).ok()?;
            self.units.insert(start, self.dwarf.unit(header).ok()?);
        }
        self.units.get(&start)
    }
}
