//! Finds the service's program: builds it with Cargo, or takes the one that `--binary` names.

use std::env;
use std::path::{self, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::{Arg, ArgMatches, value_parser};
use serde::Deserialize;
use serde_json::Value;

use crate::usage::UsageError;

/// A service's executable.
pub(crate) struct Program {
    pub(crate) path: PathBuf,
    /// True only if the tool built the program, and so knows its profile.
    pub(crate) is_unoptimised: bool,
}

/// The part of `cargo metadata` that lists the project's programs.
#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    default_run: Option<String>,
    targets: Vec<Target>,
}

#[derive(Deserialize)]
struct Target {
    name: String,
    kind: Vec<String>,
}

/// The options that choose the program.
pub(crate) fn arguments() -> [Arg; 5] {
    let option = |name: &'static str, value: &'static str, help: &'static str| {
        let option = Arg::new(name).long(name).value_name(value).help(help);
        option.help_heading("The service")
    };
    [
        option("package", "NAME", "The service, in a workspace of several").short('p'),
        option("bin", "NAME", "The program, in a package of several"),
        option("features", "LIST", "Cargo features, such as bosun/io-uring"),
        option("profile", "NAME", "The Cargo profile").default_value("release"),
        option("binary", "FILE", "Use this program, and build nothing")
            .value_parser(value_parser!(PathBuf))
            .conflicts_with_all(["package", "bin", "features", "profile"]),
    ]
}

impl Program {
    /// Builds the program if it must. Cargo's progress goes to standard error.
    pub(crate) fn from_matches(matches: &ArgMatches) -> Result<Self> {
        if let Some(file) = matches.get_one::<PathBuf>("binary") {
            return Ok(Self {
                // A bare name would be looked up in `PATH`.
                path: path::absolute(file)?,
                is_unoptimised: false,
            });
        }
        let option = |name| matches.get_one::<String>(name).map(String::as_str);
        let metadata = cargo(&["metadata", "--no-deps", "--format-version=1"])?;
        let metadata: Metadata = serde_json::from_str(&metadata)?;
        let (package, bin) = metadata.choose(option("package"), option("bin"))?;

        let mut build = vec!["build", "--message-format=json-render-diagnostics"];
        build.extend(["--package", package, "--bin", bin]);
        for (flag, name) in [("--profile", "profile"), ("--features", "features")] {
            build.extend(option(name).into_iter().flat_map(|value| [flag, value]));
        }
        let built = cargo(&build)?.lines().find_map(|line| {
            let message: Value = serde_json::from_str(line).ok()?;
            Some(Self {
                path: message["executable"].as_str()?.into(),
                is_unoptimised: message["profile"]["opt_level"] == "0",
            })
        });
        built.with_context(|| format!("Cargo did not say where it put {bin}"))
    }
}

impl Metadata {
    /// The package and the name of the only program that fits `--package` and `--bin`.
    fn choose(&self, package: Option<&str>, bin: Option<&str>) -> Result<(&str, &str), UsageError> {
        let all = Vec::from_iter(self.packages.iter().flat_map(|package| {
            let is_program = |target: &&Target| target.kind.iter().any(|kind| kind == "bin");
            let programs = package.targets.iter().filter(is_program);
            programs.map(move |target| (package, &*target.name))
        }));
        let mut fitting = all.iter().filter(|(owner, name)| {
            let bin = bin.or(owner.default_run.as_deref());
            package.is_none_or(|wanted| wanted == owner.name)
                && bin.is_none_or(|wanted| wanted == *name)
        });
        if let (Some((owner, name)), None) = (fitting.next(), fitting.next()) {
            return Ok((&owner.name, name));
        }
        let choices = all.iter().map(|(owner, name)| match owner.name == *name {
            true => format!("--package {name}"),
            false => format!("--package {} --bin {name}", owner.name),
        });
        Err(UsageError(match all.is_empty() {
            true => "this project has no program; add a service, or use --binary".into(),
            false => format!(
                "name one of the project's programs: {}",
                Vec::from_iter(choices).join(", or ")
            ),
        }))
    }
}

/// Runs Cargo in the current folder, and returns its standard output.
fn cargo(arguments: &[&str]) -> Result<String> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // `cargo run` describes the tool's package in these variables. Build scripts that watch them,
    // as ring's does, would run again here, and once more in the user's next build.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    let output = cargo.args(arguments).stderr(Stdio::inherit()).output();
    let output = output.context("cannot run Cargo; install it, or use --binary")?;
    ensure!(output.status.success(), "`cargo {}` failed", arguments[0]);
    Ok(String::from_utf8(output.stdout)?)
}

#[cfg(test)]
mod tests;
