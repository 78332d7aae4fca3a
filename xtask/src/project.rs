//! Generates services from this checkout, as it is on disk.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::{
    root,
    step::{self, Run},
    tools,
};

/// Every combination of the options `protocols` and `postgres`, the fullest first.
pub const VARIANTS: [(&str, bool); 8] = [
    ("both", true),
    ("http", true),
    ("grpc", true),
    ("both", false),
    ("http", false),
    ("grpc", false),
    ("none", true),
    ("none", false),
];

/// Every kind of service that the template makes, the fullest first. Each has a label such as
/// `http+pg`, and its options, which spaces separate.
pub fn services() -> impl Iterator<Item = (String, String)> {
    [true, false].into_iter().flat_map(|auth| {
        let possible = VARIANTS
            .into_iter()
            .filter(move |(protocols, _)| !auth || *protocols != "none");
        possible.map(move |(protocols, postgres)| {
            let options = format!("protocols={protocols} postgres={postgres} auth={auth}");
            let [postgres, auth] =
                [(postgres, "+pg"), (auth, "+auth")].map(|(on, mark)| if on { mark } else { "" });
            (format!("{protocols}{postgres}{auth}"), options)
        })
    })
}

/// Generates the service `name` in a new folder below `parent`, and returns that folder.
///
/// `parent` must lie outside the checkout. Each option reads like `protocols=http`.
pub fn generate(parent: &Path, name: &str, options: &[&str]) -> Result<PathBuf> {
    let source = snapshot()?;
    let mut command = cargo_generate(parent)?;
    command.arg("--path").arg(source.path());
    command.args(["--name", name]);
    for option in options {
        command.args(["--define", option]);
    }
    command.read()?;
    Ok(parent.join(name))
}

/// `examples/shop` in a generated workspace below `parent`, so with a Dockerfile, runtime and chart.
pub fn shop(parent: &Path) -> Result<PathBuf> {
    let workspace = generate(parent, "shop", &["workspace=true"])?;
    fs::remove_dir_all(workspace.join("crates/workspace-hack"))?;
    copy_sources(&root().join("examples/shop"), &workspace)?;
    let manifest = workspace.join("Cargo.toml");
    let text = fs::read_to_string(&manifest)?
        .replace("../../runtime", "vendor/bosun")
        .replace("[workspace]", "[workspace]\nexclude = [\"vendor/bosun\"]");
    fs::write(manifest, text)?;
    Ok(workspace)
}

/// `cargo generate --silent`, to be run in `folder`.
pub fn cargo_generate(folder: &Path) -> Result<Command> {
    let mut command = Command::new(tools::cargo_generate()?);
    command.args(["generate", "--silent"]).current_dir(folder);
    // It insists on an author's name, which the template never uses.
    command.env("USER", "bosun");
    Ok(command)
}

/// Cargo in a generated service, building into [`target`].
///
/// Cargo knows a service there by its name alone, so services that exist at one time need
/// different names.
pub fn cargo(service: &Path) -> Command {
    let mut cargo = step::cargo();
    cargo
        .current_dir(service)
        .env("CARGO_TARGET_DIR", target())
        .env("CARGO_BUILD_BUILD_DIR", target())
        .env("CARGO_INCREMENTAL", "0")
        .env("CARGO_PROFILE_DEV_DEBUG", "false");
    cargo
}

/// The target folder that generated services share, so that their dependencies build once.
pub fn target() -> PathBuf {
    root().join("target/generated")
}

/// A copy of the checkout without what git ignores: `--path` would copy all of `target/` too.
pub fn snapshot() -> Result<TempDir> {
    let copy = TempDir::with_prefix("bosun-template-")?;
    copy_sources(root(), copy.path())?;
    Ok(copy)
}

/// Copies a folder of the checkout, less what git ignores.
pub(crate) fn copy_sources(source: &Path, copy: &Path) -> Result<()> {
    let files = Command::new("git")
        .args(["ls-files", "-z", "--cached", "--others"])
        .arg("--exclude-standard")
        .current_dir(source)
        .read()?;
    for file in files.split_terminator('\0') {
        let (from, to) = (source.join(file), copy.join(file));
        // Git still lists a file whose removal is not staged.
        if from.is_file() {
            fs::create_dir_all(to.parent().unwrap_or(copy))?;
            fs::copy(&from, &to).with_context(|| format!("cannot copy {file}"))?;
        }
    }
    Ok(())
}
