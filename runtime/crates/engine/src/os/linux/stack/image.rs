//! The process's memory, and the ELF files that its code came from.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use gimli::Reader;

use super::reader::FileReader;

/// This process's memory, read through the kernel so that no address can fault.
pub(super) struct Memory(File);

impl Memory {
    pub(super) fn open() -> io::Result<Self> {
        File::open("/proc/self/mem").map(Self)
    }

    pub(super) fn copy(&self, range: Range<usize>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; range.len()];
        self.0.read_exact_at(&mut bytes, range.start as u64)?;
        Ok(bytes)
    }
}

/// A line of `/proc/self/maps`.
pub(super) struct Mapping {
    pub(super) range: Range<usize>,
    pub(super) is_code: bool,
    offset: usize,
    path: String,
}

impl Mapping {
    pub(super) fn all(wanted: impl Fn(&Self) -> bool) -> io::Result<Vec<Self>> {
        let lines = BufReader::new(File::open("/proc/self/maps")?).split(b'\n');
        let parse = |line: Vec<u8>| Self::parse(&String::from_utf8_lossy(&line));
        let all = lines.map_while(Result::ok).filter_map(parse);
        Ok(all.filter(wanted).collect())
    }

    fn parse(line: &str) -> Option<Self> {
        let number = |hex| usize::from_str_radix(hex, 16).ok();
        let mut fields = line.splitn(6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        Some(Self {
            range: number(start)?..number(end)?,
            is_code: fields.next()?.contains('x'),
            offset: number(fields.next()?)?,
            path: fields.nth(2).unwrap_or_default().trim_start().to_owned(),
        })
    }

    /// For code without symbols: `[libc.so.6]`, or `[vdso]`.
    pub(super) fn name(&self) -> String {
        let name = self.path.rsplit('/').next().filter(|name| !name.is_empty());
        format!("[{}]", name.unwrap_or("unknown").trim_matches(['[', ']']))
    }
}

/// The 64-bit ELF file behind a mapping of code.
pub(super) struct Image {
    file: FileReader,
    sections: Vec<Section>,
    /// An address in memory, less the same address in the file's tables.
    pub(super) bias: usize,
}

struct Section {
    name: String,
    flags: u64,
    address: usize,
    bytes: Range<usize>,
}

/// A function in a symbol table.
#[derive(Clone)]
pub(super) struct Symbol {
    pub(super) range: Range<usize>,
    name: FileReader,
}

impl Symbol {
    pub(super) fn name(&self) -> Option<String> {
        self.name.text_at(0).ok()
    }
}

const SHF_ALLOC: u64 = 0x2;
const SHF_EXECINSTR: u64 = 0x4;
const SHF_COMPRESSED: u64 = 0x800;
const SHT_NOBITS: u32 = 8;
const STT_FUNC: u8 = 2;

impl Image {
    pub(super) fn open(mapping: &Mapping) -> Option<Self> {
        const PROGRAM: &str = "/proc/self/exe";
        // This link still leads to the program after a new build has taken its path.
        let is_program = fs::read_link(PROGRAM).is_ok_and(|path| path == *mapping.path);
        let path = if is_program { PROGRAM } else { &mapping.path };
        let file = FileReader::new(path.starts_with('/').then(|| File::open(path))?.ok()?)?;
        let sections = sections(&file).ok()?;
        let loaded = sections.iter().filter(|one| one.flags & SHF_ALLOC != 0);
        file.release_from(loaded.map(|one| one.bytes.end).max()?);

        let mut code = sections.iter().filter(|one| one.flags & SHF_EXECINSTR != 0);
        let code = code.find(|one| one.bytes.end > mapping.offset)?;
        let in_memory = (mapping.range.start + code.bytes.start).wrapping_sub(mapping.offset);
        Some(Self {
            bias: in_memory.wrapping_sub(code.address),
            file,
            sections,
        })
    }

    /// A section's address and bytes. One that is missing or compressed is empty.
    pub(super) fn section(&self, name: &str) -> (u64, FileReader) {
        let is_it = |one: &&Section| one.name == name && one.flags & SHF_COMPRESSED == 0;
        let found = self.sections.iter().find(is_it).and_then(|one| {
            let mut rest = self.file.at(one.bytes.start).ok()?;
            Some((one.address as u64, rest.split(one.bytes.len()).ok()?))
        });
        found.unwrap_or_else(|| {
            let mut nothing = self.file.clone();
            nothing.empty();
            (0, nothing)
        })
    }

    /// The function that holds each of these sorted addresses of the file.
    pub(super) fn symbols(&self, addresses: &[usize]) -> Vec<Option<Symbol>> {
        let mut found = vec![None; addresses.len()];
        for tables in [[".symtab", ".strtab"], [".dynsym", ".dynstr"]] {
            let [mut table, names] = tables.map(|name| self.section(name).1);
            while let Ok((name, kind, range)) = symbol(&mut table) {
                if kind == STT_FUNC {
                    for place in &mut found[within(addresses, &range)] {
                        let (range, name) = (range.clone(), names.at(name).ok());
                        *place = place.take().or(name.map(|name| Symbol { range, name }));
                    }
                }
            }
        }
        found
    }
}

/// The positions of those sorted `addresses` that lie in `range`.
pub(super) fn within(addresses: &[usize], range: &Range<usize>) -> Range<usize> {
    let first = addresses.partition_point(|at| *at < range.start);
    let inside = addresses[first..].iter().take_while(|at| **at < range.end);
    first..first + inside.count()
}

/// Reads the table of `Elf64_Shdr`.
fn sections(file: &FileReader) -> gimli::Result<Vec<Section>> {
    if *file.clone().split(5)?.to_slice()? != *b"\x7fELF\x02" {
        return Err(gimli::Error::Io);
    }
    let table = file.at(file.at(0x28)?.read_u64()? as usize)?;
    let mut header = file.at(0x3a)?;
    let mut next = || header.read_u16().map(usize::from);
    let (size, count, names) = (next()?, next()?, next()?);
    let names = file.at(table.at(names * size + 0x18)?.read_u64()? as usize)?;
    let section = |number| {
        let mut entry = table.at(number * size)?;
        let (name, kind, flags) = (entry.read_u32()?, entry.read_u32()?, entry.read_u64()?);
        let mut next = || entry.read_u64().map(|word| word as usize);
        let (address, start, length) = (next()?, next()?, next()?);
        Ok(Section {
            name: names.text_at(name as usize)?,
            flags,
            address,
            bytes: start..start.saturating_add(if kind == SHT_NOBITS { 0 } else { length }),
        })
    };
    (0..count).map(section).collect()
}

/// Reads an `Elf64_Sym`: where its name is, its type and its addresses.
fn symbol(table: &mut FileReader) -> gimli::Result<(usize, u8, Range<usize>)> {
    let (name, info) = (table.read_u32()?, table.read_u8()?);
    table.skip(3)?;
    let (start, size) = (table.read_u64()? as usize, table.read_u64()? as usize);
    Ok((name as usize, info & 0xf, start..start.saturating_add(size)))
}
