//! One cargo command after another recompiles only `bosun-runtime` and the project's own crates.
//!
//! Nothing here compiles. The tests compare the graphs of what each command would build.

use std::{
    collections::BTreeSet,
    hash::{DefaultHasher, Hash, Hasher},
};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Map, Value};
use xtask::{
    project,
    step::{Run, cargo},
};

use crate::service::{Repository, Service};

#[test]
fn test_after_build_recompiles_only_the_top_in_every_variant() -> Result<()> {
    for (_, options) in project::services() {
        let service = Service::generate("orders", &Vec::from_iter(options.split(' ')))?;
        let extra = recompiled(&service, "build", "test")?;
        assert!(extra.is_empty(), "{options}: {extra:#?}");
    }
    Ok(())
}

#[test]
fn package_after_workspace_recompiles_only_the_top_and_an_image_has_no_extras() -> Result<()> {
    let bosun = Repository::new()?;
    let workspace = Service::clone_from(&bosun.url(), "fleet", &["workspace=true"])?;
    let mut members = Vec::new();
    // The order matters, because the first member with gRPC would hide what the others lack.
    for (name, options) in [
        ("mailer", "-d protocols=none"),
        ("pages", "-d protocols=http"),
        ("stock", "-d protocols=grpc -d postgres=true -d auth=true"),
        ("orders", "-d protocols=both"),
    ] {
        let args = format!("{name} --git {} {options}", bosun.url());
        workspace.script("add-service", &Vec::from_iter(args.split(' ')))?;
        members.push(name);
        for member in &members {
            for command in ["build", "test"] {
                let then = format!("{command} --package {member}");
                let extra = recompiled(&workspace, "build --workspace", &then)?;
                assert!(extra.is_empty(), "{then}, of {members:?}: {extra:#?}");
            }
        }
    }

    let has_sqlx = || {
        let tree = workspace.cargo(&["tree", "--locked", "--package=mailer"])?;
        anyhow::Ok(tree.contains(" sqlx v"))
    };
    assert!(has_sqlx()?);
    workspace.prepare_as_the_image_does()?;
    assert!(!has_sqlx()?);
    let extra = recompiled(&workspace, "build --workspace", "build --package mailer")?;
    assert!(!extra.is_empty(), "the comparison sees no difference");
    Ok(())
}

/// The crates below the top that `first` compiles and `then` compiles again, each with the features
/// that differ. A crate with no such feature is compiled again because a dependency is.
fn recompiled(project: &Service, first: &str, then: &str) -> Result<BTreeSet<String>> {
    let (first, then) = (units(project, first)?, units(project, then)?);
    let is_top = |package: &str| {
        let is_own = package.starts_with("path+") && !package.contains("/vendor/bosun/");
        is_own || package.contains("#bosun-runtime@")
    };
    let mut extra = BTreeSet::new();
    for unit in then.iter().filter(|unit| !is_top(&unit.pkg_id)) {
        let earlier = Vec::from_iter(first.iter().filter(|old| old.pkg_id == unit.pkg_id));
        if earlier.iter().all(|old| old.identity != unit.identity) {
            extra.extend(earlier.iter().map(|old| {
                let features = Vec::from_iter(unit.features.symmetric_difference(&old.features));
                let name = unit.pkg_id.rsplit('#').next().unwrap_or_default();
                format!("{name} {features:?}")
            }));
        }
    }
    Ok(extra)
}

/// One run of the compiler or of a build script.
#[derive(Deserialize)]
struct Unit {
    pkg_id: String,
    target: Value,
    mode: String,
    profile: Map<String, Value>,
    features: BTreeSet<String>,
    dependencies: Vec<Dependency>,
    /// Equal for two units if Cargo takes one's output for the other's.
    #[serde(skip)]
    identity: Option<u64>,
}

#[derive(Deserialize)]
struct Dependency {
    index: usize,
}

fn units(project: &Service, command: &str) -> Result<Vec<Unit>> {
    let graph = cargo()
        .args(command.split(' '))
        .args(["--locked", "--unit-graph", "-Zunstable-options"])
        // `cargo tree` is stable, but does not tell a build script's crates from the program's.
        .env("RUSTC_BOOTSTRAP", "1")
        .current_dir(&project.folder)
        .read()?;
    let mut graph: Map<_, _> = serde_json::from_str(&graph)?;
    let mut units: Vec<_> = serde_json::from_value(graph.remove("units").context("no units")?)?;
    for index in 0..units.len() {
        identify(&mut units, index);
    }
    Ok(units)
}

fn identify(units: &mut [Unit], index: usize) -> u64 {
    if let Some(known) = units[index].identity {
        return known;
    }
    let below = Vec::from_iter(units[index].dependencies.iter().map(|edge| edge.index));
    let below = BTreeSet::from_iter(below.into_iter().map(|index| identify(units, index)));
    let unit = &mut units[index];
    // The profiles `dev` and `test` share their output where their settings are equal.
    unit.profile.remove("name");
    let mut hasher = DefaultHasher::new();
    (&unit.pkg_id, &unit.target, &unit.mode).hash(&mut hasher);
    (&unit.profile, &unit.features, below).hash(&mut hasher);
    *unit.identity.insert(hasher.finish())
}
