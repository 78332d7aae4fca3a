//! `cargo xtask package`: packages the runtime's crates and the chart. It publishes nothing.
//!
//! Cargo packages a copy of `runtime/`, in which each crate has been given the licences and the
//! README. Symbolic links cannot share those files, because cargo-generate does not copy links.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use pico_args::Arguments;
use toml::{Table, Value};

use crate::{
    no_more, project, root,
    step::{Run, cargo, step},
    tools,
};

/// The files of `runtime/` that every package gets.
const SHARED: [&str; 3] = ["LICENSE-APACHE", "LICENSE-MIT", "README.md"];

/// Runs the command.
pub fn run(mut args: Arguments) -> Result<()> {
    let registry: Option<String> = args.opt_value_from_str("--registry")?;
    no_more(args)?;
    let output = root().join("target/dist");
    package(root(), &output, registry.as_deref())?;
    eprintln!("The packages are in {}.", output.display());
    Ok(())
}

/// Replaces the folder `output` with the packages of `checkout`, for crates.io or for `registry`.
///
/// `output/source` is the Cargo workspace from which to publish, `output/package` has the `.crate`
/// files, and the chart's archive is beside those folders.
pub fn package(checkout: &Path, output: &Path, registry: Option<&str>) -> Result<()> {
    if output.exists() {
        fs::remove_dir_all(output)?;
    }
    let source = output.join("source");
    copy_the_runtime(checkout, &source, registry)?;
    step("Packaging the crates", || {
        let mut package = cargo();
        // Cargo would verify each crate with its default features alone. The test that builds a
        // service from the packages checks more.
        package.args(["package", "--workspace", "--no-verify"]);
        package.args(registry.iter().flat_map(|name| ["--registry", name]));
        package.env("CARGO_TARGET_DIR", output);
        package.env("CARGO_BUILD_BUILD_DIR", output);
        package.current_dir(&source).read()
    })?;
    step("Packaging the chart", || {
        Command::new(tools::helm()?)
            .args(["package", "charts/service", "--destination"])
            .arg(output)
            .current_dir(checkout)
            .read()
            .map(drop)
    })
}

/// Makes `copy` a workspace of those of the runtime's crates that do not have `publish = false`.
fn copy_the_runtime(checkout: &Path, copy: &Path, registry: Option<&str>) -> Result<()> {
    let runtime = checkout.join("runtime");
    project::copy_sources(&runtime, copy)?;
    fs::copy(checkout.join("Cargo.lock"), copy.join("Cargo.lock"))?;
    let mut members = Vec::new();
    for folder in crates(copy)? {
        let file = copy.join(&folder).join("Cargo.toml");
        let mut manifest: Table = fs::read_to_string(&file)?.parse()?;
        if manifest["package"].get("publish") == Some(&Value::Boolean(false)) {
            continue;
        }
        if let Some(registry) = registry {
            take_siblings_from(registry, &mut manifest);
        }
        fs::write(file, manifest.to_string())?;
        for name in SHARED {
            fs::copy(runtime.join(name), copy.join(&folder).join(name))?;
        }
        members.push(folder);
    }
    let top = copy.join("Cargo.toml");
    let workspace = format!("\n[workspace]\nmembers = {members:?}\n");
    Ok(fs::write(&top, fs::read_to_string(&top)? + &workspace)?)
}

/// The folder of each crate in `runtime`, as a relative path.
pub fn crates(runtime: &Path) -> Result<Vec<PathBuf>> {
    let (mut crates, mut pending) = (Vec::new(), vec![PathBuf::from(".")]);
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(runtime.join(&folder))? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                pending.push(folder.join(entry.file_name()));
            } else if entry.file_name() == "Cargo.toml" {
                crates.push(folder.clone());
            }
        }
    }
    crates.sort();
    Ok(crates)
}

/// Names `registry` in each dependency that has a path, which Cargo would otherwise publish as a
/// dependency on crates.io.
fn take_siblings_from(registry: &str, table: &mut Table) {
    if table.contains_key("path") && table.contains_key("version") {
        table.insert("registry".into(), registry.into());
    }
    for inner in table
        .iter_mut()
        .filter_map(|(_, value)| value.as_table_mut())
    {
        take_siblings_from(registry, inner);
    }
}
