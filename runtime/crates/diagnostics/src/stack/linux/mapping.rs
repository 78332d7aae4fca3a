//! The process's memory, and the files that are mapped into it.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// This link leads to the running program even after a new build has taken the program's path.
pub(super) const PROGRAM: &str = "/proc/self/exe";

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

    /// Where in the mapped file an address lies.
    pub(super) fn file_offset(&self, address: usize) -> u64 {
        (address - self.range.start + self.offset) as u64
    }

    /// The path by which to open the mapped file, if the mapping has a file.
    pub(super) fn file(&self) -> Option<&str> {
        let is_program = fs::read_link(PROGRAM).is_ok_and(|path| path == *self.path);
        let path = if is_program { PROGRAM } else { &self.path };
        path.starts_with('/').then_some(path)
    }

    /// What code without symbols is called, such as `[libc.so.6]` or `[vdso]`.
    pub(super) fn name(&self) -> String {
        let name = self.path.rsplit('/').next().filter(|name| !name.is_empty());
        format!("[{}]", name.unwrap_or("unknown").trim_matches(['[', ']']))
    }
}
