//! Finds the functions, files and lines at places in an ELF file. Runs in the symbolizer's process.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::path::Path;

use addr2line::Context;
use object::{Object, ObjectSymbol, SymbolKind};
use serde::{Deserialize, Serialize};

use super::image::{Bytes, Elf};
use super::source;

/// With its type parameters, the name of a future can run to pages.
const MAX_NAME_BYTES: usize = 240;

/// A frame as the symbolizer sends it to the service.
#[derive(Default, Deserialize, Serialize)]
pub(super) struct FoundFrame {
    /// Empty if the function has no name.
    pub(super) function: String,
    /// The source file's short path, and whether the file is the service's own.
    pub(super) file: Option<(String, bool)>,
    pub(super) line: u32,
}

/// Gives `answer` a position in `offsets` and the frames at that offset, innermost first.
///
/// The symbol table answers first, which takes little memory. Better answers
/// from the debug information follow, for as long as the memory lasts.
pub(super) fn look_up(
    elf: &Elf<'_>,
    offsets: &[u64],
    mut answer: impl FnMut(usize, &[FoundFrame]) -> io::Result<()>,
) -> io::Result<()> {
    let addresses = Vec::from_iter(offsets.iter().map(|offset| elf.address_of(*offset)));
    let symbols = symbols(elf, &addresses);
    for (position, symbol) in symbols.iter().enumerate() {
        if let Some(symbol) = symbol {
            let frame = FoundFrame {
                function: demangle(symbol),
                ..FoundFrame::default()
            };
            answer(position, &[frame])?;
        }
    }

    let Ok(dwarf) = gimli::Dwarf::load(|id| Ok::<_, Infallible>(elf.section(id.name()).1));
    let Ok(context) = Context::from_dwarf(dwarf) else {
        return Ok(()); // The symbols' names remain.
    };
    for (position, (address, symbol)) in addresses.into_iter().zip(symbols).enumerate() {
        let found = address.and_then(|address| frames(&context, address).ok());
        let mut frames = found.unwrap_or_default();
        let Some(outermost) = frames.last_mut() else {
            continue;
        };
        // With line tables alone, a function's name has no path, and the symbol says more.
        if let Some(symbol) = symbol
            && !has_path(&outermost.function)
        {
            outermost.function = demangle(symbol);
        }
        answer(position, &frames)?;
    }
    Ok(())
}

/// The mangled name of the function that holds each address. One pass finds all, because an index of
/// all symbols would take megabytes.
fn symbols<'a>(elf: &Elf<'a>, addresses: &[Option<u64>]) -> Vec<Option<&'a str>> {
    let mut names = BTreeMap::from_iter(addresses.iter().flatten().map(|at| (*at, None)));
    let all = elf.0.symbols().chain(elf.0.dynamic_symbols());
    for symbol in all.filter(|symbol| symbol.kind() == SymbolKind::Text) {
        let code = symbol.address()..symbol.address().saturating_add(symbol.size());
        for (_, name) in names.range_mut(code) {
            *name = name.or_else(|| symbol.name().ok());
        }
    }
    addresses.iter().map(|at| names[&(*at)?]).collect()
}

fn frames(context: &Context<Bytes<'_>>, address: u64) -> gimli::Result<Vec<FoundFrame>> {
    let unit = context.find_dwarf_and_unit(address).skip_all_loads();
    let root = unit.and_then(|unit| unit.comp_dir);
    let root = root.map(|root| root.to_string_lossy()).unwrap_or_default();
    let mut frames = Vec::new();
    let mut found = context.find_frames(address).skip_all_loads()?;
    while let Some(frame) = found.next()? {
        let name = frame.function.map(|name| name.name.to_string_lossy());
        let (path, line) = frame.location.map_or((None, None), |at| (at.file, at.line));
        let file =
            path.map(|path| source::file(Path::new(path), Path::new(&*root), source::bosun()));
        frames.push(FoundFrame {
            function: demangle(&name.unwrap_or_default()),
            file: file.map(|file| (file.path, file.is_own)),
            line: line.unwrap_or(0),
        });
    }
    Ok(frames)
}

fn demangle(symbol: &str) -> String {
    let mut name = format!("{:#}", rustc_demangle::demangle(symbol));
    name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
    name
}

/// Whether a function's name includes its module. Paths in the type parameters do not count.
fn has_path(function: &str) -> bool {
    let before_parameters = function.split('<').next().unwrap_or(function);
    function.starts_with('<') || before_parameters.contains("::")
}
