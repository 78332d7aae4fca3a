//! Reads a program's file through a small cache, so that memory does not grow with the program.
//!
//! Mapping the file would make resident all the debug information that a search passes over.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::fmt;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use gimli::{Error, NativeEndian, Reader, ReaderOffsetId, Result};
use rustix::fs::{Advice, fadvise};

const BLOCK: usize = 16 << 10;
const BLOCKS: usize = 32;
/// The kernel's page cache counts against the cgroup too, so it is released after this many reads.
const RELEASE_EVERY: usize = (4 << 20) / BLOCK;

struct CachedFile {
    file: File,
    /// Each block's number and bytes. A block has one place, by its number.
    blocks: RefCell<[(usize, Vec<u8>); BLOCKS]>,
    reads: Cell<usize>,
    /// Where the part begins that the running program has no use for.
    unused_from: Cell<Option<usize>>,
}

impl CachedFile {
    /// Gives `read` the bytes from `at` to the end of their block. There is at least one.
    #[inline]
    fn with<T>(&self, at: usize, read: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let (number, mut blocks) = (at / BLOCK, self.blocks.borrow_mut());
        let block = &mut blocks[number % BLOCKS];
        if block.0 != number {
            self.load(number, block);
        }
        match block.1.get(at % BLOCK..) {
            None | Some([]) => Err(Error::Io),
            Some(bytes) => Ok(read(bytes)),
        }
    }

    #[cold]
    fn load(&self, number: usize, block: &mut (usize, Vec<u8>)) {
        block.0 = number;
        block.1.resize(BLOCK, 0);
        let length = self.file.read_at(&mut block.1, (number * BLOCK) as u64);
        block.1.truncate(length.unwrap_or(0));
        self.reads.update(|reads| reads + 1);
        if self.reads.get().is_multiple_of(RELEASE_EVERY) {
            self.release();
        }
    }

    fn release(&self) {
        if let Some(start) = self.unused_from.get() {
            let _ = fadvise(&self.file, start as u64, None, Advice::DontNeed);
        }
    }
}

impl Drop for CachedFile {
    fn drop(&mut self) {
        self.release();
    }
}

/// A range of a file's bytes.
#[derive(Clone)]
pub(super) struct FileReader {
    file: Rc<CachedFile>,
    start: usize,
    end: usize,
}

impl FileReader {
    pub(super) fn new(file: File) -> Option<Self> {
        let end = file.metadata().ok()?.len().try_into().ok()?;
        let _ = fadvise(&file, 0, None, Advice::Random); // No read-ahead.
        let file = Rc::new(CachedFile {
            file,
            blocks: RefCell::new([const { (usize::MAX, Vec::new()) }; BLOCKS]),
            reads: Cell::new(0),
            unused_from: Cell::new(None),
        });
        let start = 0;
        Some(Self { file, start, end })
    }

    /// Keeps what lies past `offset` out of the kernel's page cache.
    pub(super) fn release_from(&self, offset: usize) {
        self.file.unused_from.set(Some(offset));
    }

    /// What is left after `offset` bytes.
    pub(super) fn at(&self, offset: usize) -> Result<Self> {
        let mut rest = self.clone();
        rest.skip(offset).map(|()| rest)
    }

    /// The C string at `offset`.
    pub(super) fn text_at(&self, offset: usize) -> Result<String> {
        let text = self.at(offset)?.read_null_terminated_slice()?;
        text.to_string_lossy().map(Cow::into_owned)
    }

    #[inline]
    fn require(&self, length: usize) -> Result<()> {
        match length <= self.len() {
            true => Ok(()),
            false => Err(Error::UnexpectedEof(self.offset_id())),
        }
    }
}

impl fmt::Debug for FileReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.start..self.end).fmt(f)
    }
}

impl Reader for FileReader {
    type Endian = NativeEndian;
    type Offset = usize;

    fn endian(&self) -> NativeEndian {
        NativeEndian::default()
    }

    #[inline]
    fn len(&self) -> usize {
        self.end - self.start
    }

    fn empty(&mut self) {
        self.end = self.start;
    }

    fn truncate(&mut self, length: usize) -> Result<()> {
        self.require(length)
            .map(|()| self.end = self.start + length)
    }

    fn offset_from(&self, base: &Self) -> usize {
        self.start - base.start
    }

    fn offset_id(&self) -> ReaderOffsetId {
        ReaderOffsetId(self.start as u64)
    }

    fn lookup_offset_id(&self, id: ReaderOffsetId) -> Option<usize> {
        let offset = (id.0 as usize).checked_sub(self.start)?;
        (offset <= self.len()).then_some(offset)
    }

    fn find(&self, wanted: u8) -> Result<usize> {
        let mut passed = 0;
        loop {
            let search = |bytes: &[u8]| bytes.iter().position(|b| *b == wanted).ok_or(bytes.len());
            let found = self.file.with(self.start + passed, search)?;
            passed += found.unwrap_or_else(|searched| searched);
            self.require(passed + 1)?;
            if found.is_ok() {
                return Ok(passed);
            }
        }
    }

    #[inline]
    fn skip(&mut self, length: usize) -> Result<()> {
        self.require(length).map(|()| self.start += length)
    }

    fn split(&mut self, length: usize) -> Result<Self> {
        let mut head = self.clone();
        head.truncate(length)?;
        self.start = head.end;
        Ok(head)
    }

    fn to_slice(&self) -> Result<Cow<'_, [u8]>> {
        let mut bytes = vec![0; self.len()];
        self.clone().read_slice(&mut bytes)?;
        Ok(bytes.into())
    }

    fn to_string(&self) -> Result<Cow<'_, str>> {
        let text = String::from_utf8(self.to_slice()?.into_owned());
        text.map(Cow::Owned).map_err(|_| Error::BadUtf8)
    }

    fn to_string_lossy(&self) -> Result<Cow<'_, str>> {
        let text = String::from_utf8_lossy(&self.to_slice()?).into_owned();
        Ok(text.into())
    }

    #[inline]
    fn read_u8(&mut self) -> Result<u8> {
        self.skip(1)?;
        self.file.with(self.start - 1, |bytes| bytes[0])
    }

    #[inline]
    fn read_slice(&mut self, mut buffer: &mut [u8]) -> Result<()> {
        self.require(buffer.len())?;
        while !buffer.is_empty() {
            let copied = self.file.with(self.start, |bytes| {
                let length = bytes.len().min(buffer.len());
                buffer[..length].copy_from_slice(&bytes[..length]);
                length
            })?;
            self.start += copied;
            buffer = &mut buffer[copied..];
        }
        Ok(())
    }
}
