//! `cargo xtask lock`: writes the template's lock file, from the versions in the workspace's.
//!
//! Hooks cannot run cargo, yet `cargo build --locked` should work in a service that was just
//! generated. So this locks a service of each variant and merges the results into one Liquid file.

use std::{collections::BTreeMap, fs};

use anyhow::{Context, Result};
use pico_args::Arguments;
use tempfile::TempDir;

use crate::{
    no_more,
    project::{self, VARIANTS},
    root,
    step::{Run, cargo, step},
};

/// Stands for the service's name while cargo resolves.
const NAME: &str = "service-name";

const PACKAGE: &str = "\n[[package]]\n";

/// Runs the command.
pub fn run(args: Arguments) -> Result<()> {
    no_more(args)?;
    let locks = step("Locking each variant of the template", resolve)?;
    let template = root().join("template");
    fs::write(template.join("Cargo.lock.liquid"), merge(&locks)?)?;
    fs::write(template.join("hooks/crates.rhai"), taken_names(&locks[0]))?;
    Ok(())
}

/// A lock file for each variant. The first variant has every dependency, and sets the versions.
fn resolve() -> Result<Vec<String>> {
    let workspace = fs::read_to_string(root().join("Cargo.lock"))?;
    let mut locks = Vec::new();
    for (protocols, postgres) in VARIANTS {
        let parent = TempDir::new()?;
        let options = [
            &*format!("protocols={protocols}"),
            &*format!("postgres={postgres}"),
        ];
        let service = project::generate(parent.path(), NAME, &options)?;
        let lock = service.join("Cargo.lock");
        fs::write(&lock, locks.first().unwrap_or(&workspace))?;
        let update = ["update", "--workspace"];
        cargo().args(update).current_dir(&service).read()?;
        locks.push(fs::read_to_string(lock)?);
    }
    Ok(locks)
}

/// Each distinct entry once, under a condition unless every variant has it.
fn merge(locks: &[String]) -> Result<String> {
    let mut entries = BTreeMap::<_, Vec<_>>::new();
    for (lock, (protocols, postgres)) in locks.iter().zip(VARIANTS) {
        for entry in lock.split(PACKAGE).skip(1) {
            let condition = format!("variant == \"{protocols},{postgres}\"");
            entries.entry(entry).or_default().push(condition);
        }
    }
    let (header, _) = locks[0].split_once(PACKAGE).context("no packages")?;
    let mut merged = String::from(
        "{% comment %}Written by `cargo xtask lock`.{% endcomment -%}\n\
         {% capture variant %}{{protocols}},{{postgres}}{% endcapture -%}\n",
    ) + header;
    for (entry, conditions) in entries {
        if conditions.len() == VARIANTS.len() {
            merged += &format!("{PACKAGE}{entry}");
        } else {
            let any = conditions.join(" or ");
            merged += &format!("{{% if {any} %}}{PACKAGE}{entry}{{% endif %}}");
        }
    }
    Ok(merged
        .replace(&format!("\"{NAME}\""), "\"{{project-name}}\"")
        .replace("\"bosun-runtime\"", "\"{{runtime_package}}\""))
}

/// The names that a service cannot have, because the lock file could not tell the two apart.
fn taken_names(lock: &str) -> String {
    let mut names: Vec<_> = lock
        .lines()
        .filter_map(|line| line.strip_prefix("name = "))
        .filter(|name| !name.contains(NAME))
        .map(|name| name.replace('_', "-") + ",")
        .collect();
    names.dedup();
    let lines: Vec<_> = names.chunks(5).map(|names| names.join(" ")).collect();
    format!(
        "// Every crate that a service depends on. Written by `cargo xtask lock`.\n\n\
         export const NAMES = [\n    {}\n];\n",
        lines.join("\n    ")
    )
}
