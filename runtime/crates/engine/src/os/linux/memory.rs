//! Measures the process's memory, and keeps glibc's allocator from holding on to freed memory.
#![allow(unsafe_code)]

use std::fs::File;
use std::os::unix::fs::FileExt;

use rustix::param::page_size;

/// Reads the process's resident memory in one system call. The file stays open, so reading works
/// even at the limit on open files.
pub(crate) struct Resident(Option<File>);

impl Resident {
    pub(crate) fn open() -> Self {
        Self(File::open("/proc/self/statm").ok())
    }

    /// In bytes, without the pages of mapped files, which the kernel can take back.
    pub(crate) fn read(&self) -> Option<usize> {
        let mut text = [0; 128];
        let length = self.0.as_ref()?.read_at(&mut text, 0).ok()?;
        let mut fields = str::from_utf8(&text[..length]).ok()?.split(' ').skip(1);
        let mut pages = || fields.next()?.parse::<usize>().ok();
        let (resident, mapped) = (pages()?, pages()?);
        Some(resident.saturating_sub(mapped) * page_size())
    }
}

/// Makes large blocks go back to the kernel as soon as they are freed.
///
/// Left alone, glibc learns to serve blocks of up to 32 MiB from each thread's heap, where small
/// allocations keep them from being returned. Two threads that hash passwords in 19 MiB then come
/// to hold over 300 MiB.
///
/// [`trim`] cannot shrink the end of a thread's heap, so each heap keeps at most `spare` bytes there.
pub fn return_large_blocks(spare: usize) {
    #[cfg(target_env = "gnu")]
    {
        const LARGE: libc::c_int = 4 << 20;
        // The upper bound is glibc's own ratio to the mmap threshold, and the lower bound is
        // glibc's default.
        let spare = spare.clamp(128 << 10, 2 * LARGE as usize) as libc::c_int;
        // SAFETY: `mallopt` takes no pointers, and locks the allocator while it sets a limit.
        unsafe {
            libc::mallopt(libc::M_MMAP_THRESHOLD, LARGE);
            libc::mallopt(libc::M_TRIM_THRESHOLD, spare);
        }
    }
}

/// Gives the kernel the free pages that lie between live blocks. The call locks each heap in turn.
pub fn trim() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `malloc_trim` takes no pointers, and touches only free memory.
    unsafe {
        libc::malloc_trim(0);
    }
}
