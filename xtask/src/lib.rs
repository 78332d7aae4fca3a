//! The repository's own commands, and the helpers that they share with the tests in `xtask/tests`.

pub mod needs;
pub mod step;

pub mod install;

pub mod tools;

pub mod project;
pub mod quota;
pub mod running;

#[cfg(target_os = "linux")]
pub mod bench;
pub mod demo;
pub mod e2e;
pub mod lock;
pub mod package;
pub mod portable;
pub mod soak;
pub mod test;
pub mod version;

use std::{path::Path, process::Command};

use anyhow::{Result, bail};

use crate::step::Run;

/// The root of this checkout.
pub fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().expect("xtask is a folder of the checkout")
}

/// The checkout's Markdown files, including the template's, by their paths from [`root`].
pub fn markdown_files() -> Result<Vec<String>> {
    let files = Command::new("git")
        .args(["ls-files", "--cached", "--others", "--exclude-standard"])
        .args(["*.md", "*.md.liquid"])
        .current_dir(root())
        .read()?;
    let existing = files.lines().filter(|file| root().join(file).is_file());
    Ok(existing.map(String::from).collect())
}

/// Refuses whatever is left once a command has taken its options.
pub fn no_more(args: pico_args::Arguments) -> Result<()> {
    match args.finish().first() {
        Some(extra) => bail!("unexpected argument {extra:?}; see `cargo xtask --help`"),
        None => Ok(()),
    }
}

/// The kinds of traffic that the driver's `pressure` command sends.
const PRESSURE: [&str; 14] = [
    "uploads",
    "chunked-uploads",
    "http2-uploads",
    "large-calls",
    "unfinished-uploads",
    "unread-echoes",
    "unread-streams",
    "unread-large-streams",
    "silent-calls",
    "dripping-uploads",
    "unfinished-headers",
    "idle-web-sockets",
    "large-messages",
    "oversized-messages",
];
