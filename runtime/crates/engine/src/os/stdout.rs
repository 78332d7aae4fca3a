//! Standard output that waits for its reader, even if the descriptor is non-blocking.
//!
//! The non-blocking flag is shared with every process that has the same pipe. A parent such as
//! Node.js can set the flag at any time, and Bosun must not clear it.

use std::io::{self, ErrorKind, StdoutLock, Write};

use rustix::event::{PollFd, PollFlags, poll};

pub struct Stdout;

impl Write for Stdout {
    /// Holds the lock until all bytes are written, so that no `println!` lands inside a line.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (mut stdout, mut written) = (io::stdout().lock(), 0);
        while written < bytes.len() {
            match when_writable(&mut stdout, |stdout| stdout.write(&bytes[written..])) {
                Ok(count @ 1..) => written += count,
                failure if written == 0 => return failure,
                _ => break,
            }
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        when_writable(&mut io::stdout().lock(), Write::flush)
    }
}

fn when_writable<T>(
    stdout: &mut StdoutLock<'static>,
    mut write: impl FnMut(&mut StdoutLock<'static>) -> io::Result<T>,
) -> io::Result<T> {
    loop {
        match write(stdout) {
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                // If the descriptor is broken, the next write says so.
                let _ = poll(&mut [PollFd::new(stdout, PollFlags::OUT)], None);
            }
            outcome => return outcome,
        }
    }
}
