//! The buffers that the kernel picks from when bytes arrive, shared by all of a ring's sockets.
//!
//! Invariant: a buffer is either offered to the kernel or named by exactly one [`Filled`]. A buffer
//! is copied out and offered again in one step, so a slow consumer never holds one.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{io, ptr, slice};

use io_uring::types::BufRingEntry;
use io_uring::{IoUring, cqueue};

/// The id that receives ask for these buffers by.
pub(super) const GROUP: u16 = 0;
/// A power of two, as the kernel requires.
pub(super) const COUNT: u16 = 256;
pub(super) const SIZE: usize = 2048;

const TABLE_BYTES: usize = COUNT as usize * size_of::<BufRingEntry>();
const MAPPED_BYTES: usize = TABLE_BYTES + COUNT as usize * SIZE;

/// One mapping: the circular table of offers, and then the buffers.
pub(super) struct Buffers {
    table: *mut BufRingEntry,
    tail: u16,
    /// Tells this set of buffers from the sets of other rings.
    set: u64,
}

// SAFETY: the mapping belongs to this value alone, and to no thread in particular.
unsafe impl Send for Buffers {}

/// A buffer that the kernel has filled and handed back.
#[must_use = "the buffer is lost unless it is passed to `Buffers::empty_into`"]
pub(super) struct Filled {
    set: u64,
    id: u16,
    len: usize,
}

impl Buffers {
    /// Offers a new set of buffers to `ring`.
    ///
    /// # Safety
    ///
    /// The result must not be dropped while a receive is in flight on `ring`, and no receive may be
    /// started after it is dropped.
    pub(super) unsafe fn register(ring: &IoUring) -> io::Result<Self> {
        static NEXT_SET: AtomicU64 = AtomicU64::new(0);
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new anonymous mapping aliases nothing.
        let start = unsafe { libc::mmap(ptr::null_mut(), MAPPED_BYTES, access, kind, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let mut buffers = Self {
            table: start.cast(),
            tail: 0,
            set: NEXT_SET.fetch_add(1, Relaxed),
        };
        let submitter = ring.submitter();
        // SAFETY: the table is page-aligned and has `COUNT` entries. The caller keeps it mapped.
        unsafe { submitter.register_buf_ring_with_flags(start as u64, COUNT, GROUP, 0) }?;
        (0..COUNT).for_each(|id| buffers.offer(id));
        Ok(buffers)
    }

    /// The buffer that a completion carries, if any.
    ///
    /// # Safety
    ///
    /// The completion must come from the ring that these buffers are registered with, and may be
    /// passed here only once. Otherwise the result names a buffer that the kernel may be writing to.
    pub(super) unsafe fn filled(&self, completion: &cqueue::Entry) -> Option<Filled> {
        let id = cqueue::buffer_select(completion.flags())?;
        let len = usize::try_from(completion.result()).unwrap_or(0);
        assert!(id < COUNT && len <= SIZE, "no such receive buffer");
        Some(Filled {
            set: self.set,
            id,
            len,
        })
    }

    /// Appends what the kernel received to `bytes`, and offers the buffer again.
    pub(super) fn empty_into(&mut self, filled: Filled, bytes: &mut Vec<u8>) {
        assert!(filled.set == self.set, "the buffer is another ring's");
        // SAFETY: `Self::filled` checked the range, and the kernel leaves the buffer alone until it
        // is offered again.
        bytes.extend_from_slice(unsafe { slice::from_raw_parts(self.at(filled.id), filled.len) });
        self.offer(filled.id);
    }

    fn offer(&mut self, id: u16) {
        // SAFETY: the index is within the table. There are as many entries as buffers and this
        // buffer is not on offer, so the kernel has finished with the entry at the tail.
        let entry = unsafe { &mut *self.table.add(usize::from(self.tail % COUNT)) };
        entry.set_addr(self.at(id) as u64);
        entry.set_len(SIZE as u32);
        entry.set_bid(id);
        self.tail = self.tail.wrapping_add(1);
        // SAFETY: the table is registered, and the one new entry has just been written.
        unsafe { BufRingEntry::publish_tail(self.table, self.tail) };
    }

    fn at(&self, id: u16) -> *mut u8 {
        let offset = TABLE_BYTES + usize::from(id) * SIZE;
        self.table.cast::<u8>().wrapping_add(offset)
    }
}

impl Drop for Buffers {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and by `register`'s contract nothing writes to it.
        unsafe { libc::munmap(self.table.cast(), MAPPED_BYTES) };
    }
}
