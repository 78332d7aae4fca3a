//! `cargo tune` works in a generated project, and stays out of the project's build.

use anyhow::{Context, Result};
use xtask::{project, step::Run};

use crate::service::{Repository, Service, files};

/// Runs `cargo tune`. The tool is built unoptimised, which is several times quicker.
fn tune(project: &Service, arguments: &str) -> Result<String> {
    project::cargo(&project.folder)
        .env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0")
        .arg("tune")
        .args(arguments.split(' '))
        .read()
}

#[test]
fn it_builds_and_measures_a_service_and_changes_none_of_its_files() -> Result<()> {
    let service = Service::generate("tuned", &["protocols=http"])?;
    let sources = || -> Result<_> {
        let mut all = files(&service.folder)?;
        all.retain(|file, _| !file.starts_with("target"));
        Ok(all)
    };
    // Any Cargo command may complete the lock file of a new project.
    service.cargo(&["tree"])?;
    let before = sources()?;
    let quick = "--profile dev --rounds 2 --duration 100ms --connections 4";
    let report = tune(&service, &format!("--path /?name=Ada {quick}"))?;
    for part in [
        "boss-worker, epoll (default)",
        "a debug build",
        "Helm values",
    ] {
        assert!(report.contains(part), "{report}");
    }
    assert!(sources()? == before, "a file changed");
    assert!(!service.read("Cargo.lock")?.contains("bosun-cli"));
    Ok(())
}

#[test]
fn a_workspace_takes_the_tool_from_the_repository_of_its_runtime() -> Result<()> {
    let bosun = Repository::new()?;
    let runtime = format!("runtime_git={}", bosun.url());
    let workspace = Service::generate("fleet", &["workspace=true", &runtime])?;
    for name in ["tuned-a", "tuned-b"] {
        workspace.script("add-service", &[name, "--define", "protocols=http"])?;
    }
    let error = tune(&workspace, "--path /").err();
    let error = error.context("it chose a service itself")?.to_string();
    assert!(
        error.contains("--package tuned-a, or --package tuned-b"),
        "{error}"
    );
    let manifest = workspace.read("target/bosun-cli/Cargo.toml")?;
    assert!(manifest.contains(&bosun.url()), "{manifest}");
    Ok(())
}
