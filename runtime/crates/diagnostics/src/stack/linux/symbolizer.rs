//! Runs [`look_up`] in a child process, whose memory the kernel limits.
//!
//! `addr2line` builds an index that grows with the program's debug information, and takes tens of
//! megabytes even for a small service. In the service's own process, nothing could stop the index
//! from getting the pod killed. An allocation beyond the child's allowance ends only the child.
//!
//! The child is the same program, since an image may hold no other. A constructor takes the child
//! over before `main`, because `main` belongs to the service or to a test harness. The child reads
//! a file's path and offsets as JSON, and writes each answer as a line of JSON.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::io::{self, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::process::{DumpableBehavior, Resource, Rlimit, set_dumpable_behavior, setrlimit};

use super::image::Image;
use super::lookup::{FoundFrame, look_up};
use super::mapping::{Mapping, PROGRAM};

/// Makes a process the symbolizer. The value is the most that the process may allocate, in bytes.
const VARIABLE: &CStr = c"_BOSUN_SYMBOLIZER";
const TIME_LIMIT_SECONDS: u32 = 120;

/// Gives `answer` what [`look_up`] finds at these offsets of a file. After an error, the answers
/// that were given still hold.
pub(super) fn run(
    path: &str,
    offsets: &[u64],
    allowance: usize,
    mut answer: impl FnMut(usize, Vec<FoundFrame>),
) -> io::Result<()> {
    // Without the constructor, the child would run the program's `main`.
    let constructor = Mapping::all(|one| one.range.contains(&(CONSTRUCTOR as usize)))?;
    if !constructor.iter().any(|one| one.file() == Some(PROGRAM)) {
        let why = "naming frames needs Bosun in the program itself, and not in a shared library";
        return Err(io::Error::new(io::ErrorKind::Unsupported, why));
    }
    let question = serde_json::to_vec(&(path, offsets))?;
    let mut child = Command::new(PROGRAM)
        .arg0("bosun-symbolizer")
        // The kernel may take a limit of 0 for no limit.
        .env(&*VARIABLE.to_string_lossy(), allowance.max(1).to_string())
        .env("RUST_BACKTRACE", "0")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .map_err(|error| io::Error::new(error.kind(), format!("cannot run {PROGRAM}: {error}")))?;

    // The write fails only if the child has ended, which the exit status tells too.
    let _ = (child.stdin.take().expect("the input is piped")).write_all(&question);
    let output = BufReader::new(child.stdout.take().expect("the output is piped"));
    let lines = serde_json::Deserializer::from_reader(output).into_iter();
    for (position, frames) in lines.map_while(Result::ok) {
        answer(position, frames);
    }
    match child.wait()?.success() {
        true => Ok(()),
        false => Err(io::Error::other(format!(
            "the debug information could not be read in {TIME_LIMIT_SECONDS} s and the {} MiB of \
             memory to spare; raise the memory limit, or build with less debug information",
            allowance >> 20
        ))),
    }
}

/// The section's number puts this constructor before those of the service and its libraries.
#[used]
// SAFETY: the loader calls each function pointer in this section once, before `main`.
#[unsafe(link_section = ".init_array.00101")]
static CONSTRUCTOR: extern "C" fn() = enter;

/// Returns at once in every process but the symbolizer, where it never returns.
extern "C" fn enter() {
    // `std::env` would allocate, and some allocators then reserve memory that the limit misses.
    // SAFETY: no other thread exists to change the environment, and a value is a C string.
    let allowance = unsafe {
        let value = libc::getenv(VARIABLE.as_ptr());
        (!value.is_null()).then(|| CStr::from_ptr(value))
    };
    let Some(bytes) = allowance.and_then(|text| text.to_str().ok()?.parse().ok()) else {
        return;
    };
    let outcome = confine(bytes).and_then(|()| serve());
    // SAFETY: `_exit` takes no pointers. It skips the exit handlers of a program that never began.
    unsafe { libc::_exit(outcome.is_err().into()) }
}

/// Limits the calling process's memory and time.
fn confine(bytes: u64) -> io::Result<()> {
    // A failed allocation aborts the process, which must leave no core dump.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    // This limit leaves out mapped files, whose pages the kernel can take back.
    let Rlimit { current, maximum } = rustix::process::getrlimit(Resource::Data);
    let current = Some(bytes.min(current.unwrap_or(u64::MAX)));
    setrlimit(Resource::Data, Rlimit { current, maximum })?;
    // SAFETY: `alarm` takes no pointers. Its signal ends the process.
    unsafe { libc::alarm(TIME_LIMIT_SECONDS) };
    Ok(())
}

fn serve() -> io::Result<()> {
    let (path, offsets): (String, Vec<u64>) = serde_json::from_reader(io::stdin().lock())?;
    let image = Image::open(&path);
    let Some(elf) = image.as_ref().and_then(Image::parse) else {
        return Ok(()); // The code of a deleted or foreign file has no names.
    };
    let mut output = io::stdout().lock();
    look_up(&elf, &offsets, |position, frames| {
        writeln!(output, "{}", serde_json::to_string(&(position, frames))?)
    })
}
