//! `cargo xtask lock`: writes the template's lock file, from the versions in the workspace's, and
//! brings the shop's up to date.
//!
//! Hooks cannot run cargo, yet `cargo build --locked` should work in a service that was just
//! generated. So this locks a service of each variant and merges the results into one Liquid file.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result};
use pico_args::Arguments;
use tempfile::TempDir;

use crate::{
    no_more, project, root,
    step::{Run, cargo, step},
};

/// Stands for the service's name while cargo resolves.
const NAME: &str = "service-name";

const PACKAGE: &str = "\n[[package]]\n";

/// A lock file, and the options with which a project gets it.
struct Lock {
    variant: String,
    text: String,
}

/// Runs the command.
pub fn run(args: Arguments) -> Result<()> {
    no_more(args)?;
    write()
}

/// Writes the template's lock file, and updates the shop's.
pub(crate) fn write() -> Result<()> {
    let locks = step("Locking each variant of the template", resolve)?;
    let template = root().join("template");
    fs::write(template.join("Cargo.lock.liquid"), merge(&locks)?)?;
    let names = taken_names(&locks[0].text);
    fs::write(template.join("hooks/crates.rhai"), names)?;
    update(&root().join("examples/shop"))
}

pub(crate) fn update(project: &Path) -> Result<()> {
    let update = ["update", "--workspace"];
    cargo().args(update).current_dir(project).read().map(drop)
}

/// A lock file for each variant. The first variant has every dependency, and sets the versions.
fn resolve() -> Result<Vec<Lock>> {
    let workspace = ("workspace".to_owned(), "workspace=true".to_owned());
    let ours = fs::read_to_string(root().join("Cargo.lock"))?;
    let mut locks = Vec::<Lock>::new();
    for (variant, options) in project::services().chain([workspace]) {
        let parent = TempDir::new()?;
        let project = project::generate(parent.path(), NAME, &Vec::from_iter(options.split(' ')))?;
        let file = project.join("Cargo.lock");
        fs::write(&file, locks.first().map_or(&ours, |lock| &lock.text))?;
        update(&project)?;
        locks.push(Lock {
            variant: format!("({variant})"),
            text: fs::read_to_string(file)?,
        });
    }
    Ok(locks)
}

/// Each distinct entry once, under a condition unless every variant has it.
fn merge(locks: &[Lock]) -> Result<String> {
    let mut entries = BTreeMap::<_, Vec<_>>::new();
    for lock in locks {
        for entry in lock.text.split(PACKAGE).skip(1) {
            entries.entry(entry).or_default().push(&*lock.variant);
        }
    }
    let (header, _) = locks[0].text.split_once(PACKAGE).context("no packages")?;
    let mut merged = String::from(
        "{% comment %}Written by `cargo xtask lock`.{% endcomment -%}\n\
         {% capture variant %}({% if workspace %}workspace{% else %}{{protocols}}{% endif %}\
         {% if postgres %}+pg{% endif %}{% if auth %}+auth{% endif %}){% endcapture -%}\n",
    ) + header;
    for (entry, variants) in entries {
        if variants.len() == locks.len() {
            merged += &format!("{PACKAGE}{entry}");
        } else {
            let any = variants.concat();
            merged +=
                &format!("{{% if \"{any}\" contains variant %}}{PACKAGE}{entry}{{% endif %}}");
        }
    }
    Ok(merged.replace(&format!("\"{NAME}\""), "\"{{project-name}}\""))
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
