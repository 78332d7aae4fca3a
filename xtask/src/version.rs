//! `cargo xtask version`: gives the crates, the chart and the template a new version.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use pico_args::Arguments;

use crate::{lock, no_more, package, root};

/// The files outside `runtime/` that state the version, and the text that comes before it there.
const ELSEWHERE: [(&str, &str); 3] = [
    ("charts/service/Chart.yaml", "\nversion: "),
    ("template/.bosun.toml.liquid", "\nversion = \""),
    ("template/hooks/assemble.rhai", "VERSION = \""),
];

/// Runs the command.
pub fn run(mut args: Arguments) -> Result<()> {
    let new = args.opt_free_from_str::<semver::Version>()?;
    let new = new.context("give the new version, as in `cargo xtask version 1.2.0`")?;
    no_more(args)?;
    set(root(), &new.to_string())?;
    lock::update(root())?;
    lock::write()
}

/// The version of `bosun-runtime` in `checkout`.
pub fn current(checkout: &Path) -> Result<String> {
    let manifest: toml::Table = fs::read_to_string(checkout.join("runtime/Cargo.toml"))?.parse()?;
    let version = manifest["package"]["version"].as_str();
    Ok(version.context("the runtime has no version")?.to_owned())
}

/// Rewrites every file of `checkout` that states the version, except the lock files.
pub fn set(checkout: &Path, new: &str) -> Result<()> {
    let (old, runtime) = (current(checkout)?, checkout.join("runtime"));
    for folder in package::crates(&runtime)? {
        let file = runtime.join(folder).join("Cargo.toml");
        // A crate's own version starts a line, and its siblings require it with `=`.
        let text = fs::read_to_string(&file)?
            .replace(
                &format!("\nversion = \"{old}\""),
                &format!("\nversion = \"{new}\""),
            )
            .replace(&format!("\"={old}\""), &format!("\"={new}\""));
        fs::write(file, text)?;
    }
    for (file, before) in ELSEWHERE {
        let (from, to) = (format!("{before}{old}"), format!("{before}{new}"));
        let text = fs::read_to_string(checkout.join(file))?;
        ensure!(text.contains(&from), "{file} does not have version {old}");
        fs::write(checkout.join(file), text.replacen(&from, &to, 1))?;
    }
    Ok(())
}
