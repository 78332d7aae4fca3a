//! Keeps glibc's allocator from hoarding memory.
#![allow(unsafe_code)]

/// Makes large blocks go back to the kernel as soon as they are freed.
///
/// Left alone, glibc learns to serve blocks of up to 32 MiB from each thread's heap, where small
/// allocations strand them: two threads that hash passwords in 19 MiB come to hold over 300.
pub(crate) fn return_large_blocks() {
    #[cfg(target_env = "gnu")]
    {
        const LARGE: libc::c_int = 4 << 20;
        // SAFETY: `mallopt` takes no pointers, and locks the allocator while it sets a limit.
        unsafe {
            libc::mallopt(libc::M_MMAP_THRESHOLD, LARGE);
            // Fixing the one limit stops the other from adapting; this is glibc's own ratio.
            libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * LARGE);
        }
    }
}

/// Gives the kernel the free pages that lie between live blocks. It locks each heap in turn.
pub(crate) fn trim() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `malloc_trim` takes no pointers, and touches only free memory.
    unsafe {
        libc::malloc_trim(0);
    }
}
