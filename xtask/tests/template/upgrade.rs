//! `scripts/upgrade-bosun` brings a service up to date and leaves its author's files alone.

use std::{fs, path::Path, process::Command};

use anyhow::Result;
use xtask::{root, step::Run, tools};

use crate::service::{Repository, Service, differences, files, write};

const OLD_TEMPLATE: &str = "charts/service/templates/removed.yaml";

#[test]
fn an_upgrade_replaces_the_runtime_and_chart_and_nothing_else() -> Result<()> {
    // An older Bosun, with files that the newer one has changed or dropped.
    let old = Repository::new()?;
    write(&old.path().join("runtime/src/lib.rs"), "")?;
    write(&old.path().join("runtime/src/removed.rs"), "")?;
    write(&old.path().join(OLD_TEMPLATE), "")?;
    old.commit()?;
    let service = Service::clone_from(&old.url(), "upgraded", &["protocols=http"])?;
    service.edit("src/greeter.rs", "Replace it with yours.", "It is ours.")?;
    service.edit("deploy/values.yaml", "0.1.0", "7.0.0")?;
    service.write("vendor/ours/notes.txt", "ours")?;
    fs::remove_file(service.folder.join("README.md"))?;
    let before = files(&service.folder)?;

    let missing = old.path().join("missing").display().to_string();
    upgrade(&service, &["--path", &missing]).unwrap_err();
    assert!(files(&service.folder)? == before, "a failure changed files");

    upgrade(&service, &["--git", &Repository::new()?.url()])?;
    for (original, copy) in [
        ("runtime/src", "vendor/bosun/src"),
        ("charts/service", "deploy/chart"),
    ] {
        let different = differences(&root().join(original), &service.folder.join(copy))?;
        assert!(different.is_empty(), "{copy}: {different:?}");
    }
    let own = |file: &Path| {
        let bosuns = ["vendor/bosun", "deploy/chart", "target"];
        !bosuns.iter().any(|folder| file.starts_with(folder)) && file != "Cargo.lock"
    };
    let after = files(&service.folder)?;
    for file in before.keys().chain(after.keys()).filter(|file| own(file)) {
        assert!(before.get(file) == after.get(file), "{file:?} changed");
    }
    let kept = |file: &Path| file.starts_with("target") && file.ends_with("removed.yaml");
    assert!(after.keys().any(|file| kept(file)));
    assert!(
        service
            .check()?
            .contains("http_greets_from_the_pool ... ok")
    );
    Ok(())
}

#[test]
fn a_runtime_from_git_builds_and_upgrades_to_the_newest_commit() -> Result<()> {
    let bosun = Repository::new()?;
    let option = format!("runtime_git={}", bosun.url());
    let service = Service::clone_from(&bosun.url(), "from-git", &[&option])?;
    assert!(!service.folder.join("vendor").exists());
    service.cargo(&["update", "--workspace"])?;

    write(&bosun.path().join("charts/service/added.txt"), "new")?;
    let newest = bosun.commit()?;
    upgrade(&service, &["--git", &bosun.url()])?;
    assert_eq!(service.read("deploy/chart/added.txt")?, "new");
    assert!(service.read("Cargo.lock")?.contains(&newest));
    assert!(
        service
            .check()?
            .contains("grpc_greets_from_the_pool ... ok")
    );
    Ok(())
}

fn upgrade(service: &Service, args: &[&str]) -> Result<String> {
    Command::new(service.folder.join("scripts/upgrade-bosun"))
        .args(args)
        .env("PATH", tools::path_with(&[tools::cargo_generate()?])?)
        .read()
}
