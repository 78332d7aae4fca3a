//! Builds and runs Bosun's developer tool, the crate `bosun-cli`, for aliases such as `cargo tune`.
//!
//! The tool comes from wherever the project takes the runtime, so their versions always match. It is
//! built as a package of its own in `target/`, so its dependencies stay out of the project's build
//! and lock file.

use std::error::Error;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::{convert::Infallible, env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const FOLDER: &str = "target/bosun-cli";
const MAIN: &str = "fn main() -> std::process::ExitCode {\n    bosun_cli::main()\n}\n";
const MANIFEST: &str = r#"[package]
name = "bosun-tool"
edition = "2024"

[workspace]

[dependencies.bosun-cli]
"#;

fn main() -> ExitCode {
    let Err(error) = launch();
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn launch() -> Result<Infallible> {
    let folder = Path::new(FOLDER);
    let (manifest, wanted) = (folder.join("Cargo.toml"), [MANIFEST, &source()?].concat());
    if !fs::read_to_string(&manifest).is_ok_and(|text| text == wanted) {
        eprintln!("Building Bosun's developer tool in {FOLDER}. Later runs reuse it.");
        fs::create_dir_all(folder.join("src"))?;
        fs::write(folder.join("src/main.rs"), MAIN)?;
        // Crates that the project uses too keep the versions that it has locked and downloaded.
        fs::copy("Cargo.lock", folder.join("Cargo.lock"))?;
        fs::write(&manifest, wanted)?;
    }
    let mut run = cargo();
    run.args(["run", "--release", "--manifest-path"]);
    run.arg(manifest).arg("--").args(env::args_os().skip(1));
    Err(run.exec().into())
}

/// The lines of a manifest that take the tool from the same source as the runtime.
fn source() -> Result<String> {
    let tree = cargo()
        .args(["tree", "--workspace", "--invert=bosun-runtime"])
        .args(["--depth=0", "--color=never"])
        .stderr(Stdio::inherit())
        .output()?;
    // The first line is like `bosun-runtime v0.3.0 (/home/ada/orders/vendor/bosun)`.
    let tree = String::from_utf8(tree.stdout)?;
    let line = tree.lines().next().unwrap_or_default();
    let runtime = line.strip_prefix("bosun-runtime v");
    let runtime = runtime.ok_or("found no package here that depends on bosun-runtime")?;
    let Some((version, origin)) = runtime.split_once(" (") else {
        return Ok(format!("version = \"={runtime}\"\n"));
    };
    let origin = origin.strip_suffix(')').unwrap_or(origin);
    Ok(if Path::new(origin).is_absolute() {
        format!("path = {:?}\n", format!("{origin}/crates/cli"))
    } else if let Some((url, commit)) = origin.rsplit_once('#') {
        let repository = url.split_once('?').map_or(url, |(start, _)| start);
        format!("git = {repository:?}\nrev = {commit:?}\n")
    } else {
        let registry = origin.trim_start_matches("registry ").trim_matches('`');
        format!("version = \"={version}\"\nregistry = {registry:?}\n")
    })
}

fn cargo() -> Command {
    Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}
