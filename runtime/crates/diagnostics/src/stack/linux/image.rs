//! An ELF file that the process has loaded: the program, or a shared library.

#![allow(unsafe_code)]

use std::fs::File;

use gimli::{EndianSlice, NativeEndian};
use memmap2::Mmap;
use object::read::elf::ElfFile64;
use object::{CompressionFormat, Object, ObjectSection, ObjectSegment};

pub(super) type Bytes<'a> = EndianSlice<'a, NativeEndian>;

/// The whole file, mapped. The kernel reads only the pages that are used, and can take them back.
pub(super) struct Image(Mmap);

impl Image {
    pub(super) fn open(path: &str) -> Option<Self> {
        let file = File::open(path).ok()?;
        // SAFETY: the file must not change while it is mapped. The service is running this file's
        // code, so the service depends on that already.
        unsafe { Mmap::map(&file) }.ok().map(Self)
    }

    pub(super) fn parse(&self) -> Option<Elf<'_>> {
        ElfFile64::parse(&*self.0).ok().map(Elf)
    }
}

pub(super) struct Elf<'a>(pub(super) ElfFile64<'a>);

impl<'a> Elf<'a> {
    /// The address by which the file's own tables know the byte at `offset`.
    pub(super) fn address_of(&self, offset: u64) -> Option<u64> {
        self.0.segments().find_map(|segment| {
            let (start, size) = segment.file_range();
            let inside = offset.checked_sub(start).filter(|inside| *inside < size)?;
            Some(segment.address() + inside)
        })
    }

    /// A section's address and bytes. A section that is missing or compressed is empty.
    pub(super) fn section(&self, name: &str) -> (u64, Bytes<'a>) {
        let found = self.0.section_by_name(name).and_then(|section| {
            let stored = section.compressed_data().ok()?;
            (stored.format == CompressionFormat::None).then(|| (section.address(), stored.data))
        });
        let (address, bytes) = found.unwrap_or_default();
        (address, Bytes::new(bytes, NativeEndian::default()))
    }
}
