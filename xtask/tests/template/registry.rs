//! The packages of `cargo xtask package`, in a Cargo registry on disk, and projects that use them.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result};
use tempfile::TempDir;
use xtask::{package, root, step::Run, tools, version};

use crate::service::{Repository, Service, files, write};

const OPTION: &str = "runtime_registry=ours";

#[test]
fn a_release_is_packaged_and_projects_take_it_by_version() -> Result<()> {
    let (bosun, registry) = (Repository::new()?, Registry::new()?);
    registry.publish(&bosun)?;
    let service = Service::clone_from(&bosun.url(), "packaged", &[OPTION])?;
    service.write(".cargo/config.toml", &registry.config_for(&service))?;
    assert!(!service.folder.join("vendor/bosun/Cargo.toml").exists());
    service.prepare_as_the_image_does()?;

    // Its dependencies are tables in `Cargo.toml`, where the service's are lines.
    let workspace = Service::made_by(|parent| Ok(parent.to_owned()))?;
    workspace.write("Cargo.toml", "[workspace]\nresolver = \"3\"\n")?;
    workspace.write(".cargo/config.toml", &registry.config_for(&workspace))?;
    let mut add = workspace.command(bosun.path().join("scripts/add-to-workspace"))?;
    add.args(["--define", OPTION]).read()?;
    workspace.script("add-service", &["orders", "--git", &bosun.url()])?;

    let has = |project: &Service, version: &str| {
        let tree = project.cargo(&["tree", "--locked", "--workspace"])?;
        let line = |name| format!("{name} v{version} (registry `ours`)");
        anyhow::Ok(tree.contains(&line("bosun-runtime")) && tree.contains(&line("bosun-build")))
    };
    let current = version::current(root())?;
    assert!(has(&service, &current)? && has(&workspace, &current)?);

    version::set(bosun.path(), "90.0.0")?;
    bosun.commit()?;
    let before = files(&service.folder)?;
    let early = service.script("upgrade-bosun", &["--git", &bosun.url()]);
    let error = early.unwrap_err().to_string();
    assert!(error.contains("cannot get bosun-runtime 90.0.0"), "{error}");
    assert!(files(&service.folder)? == before, "a refusal changed files");

    registry.publish(&bosun)?;
    for project in [&service, &workspace] {
        project.script("upgrade-bosun", &["--git", &bosun.url()])?;
        assert!(has(project, "90.0.0")?);
        let chart = project.read("deploy/chart/Chart.yaml")?;
        assert!(chart.contains("\nversion: 90.0.0\n"), "{chart}");
    }
    let report = service.check()?;
    for test in ["http_greets_from_the_pool", "grpc_greets_from_the_pool"] {
        assert!(report.contains(&format!("{test} ... ok")), "{report}");
    }
    Ok(())
}

#[test]
fn crates_io_needs_no_registry_key_and_git_excludes_a_registry() -> Result<()> {
    let service = Service::generate("orders", &["runtime_registry=crates-io"])?;
    let manifest: toml::Table = service.read("Cargo.toml")?.parse()?;
    let bosun = &manifest["dependencies"]["bosun"];
    assert_eq!(bosun["version"].as_str(), Some(&*version::current(root())?));
    assert_eq!(bosun.get("registry"), None);

    let both = Service::generate("orders", &[OPTION, "runtime_git=file:///bosun"]);
    let error = both.err().context("it took both")?.to_string();
    assert!(error.contains("comes from one place"), "{error}");
    Ok(())
}

/// A registry whose index is a git repository, and whose `.crate` files are in a folder.
struct Registry {
    index: Repository,
    downloads: TempDir,
}

impl Registry {
    fn new() -> Result<Self> {
        let (index, downloads) = (Repository::empty()?, TempDir::new()?);
        let folder = downloads.path().display();
        let pattern = format!("file://{folder}/{{crate}}-{{version}}.crate");
        let config = serde_json::json!({ "dl": pattern });
        write(&index.path().join("config.json"), &config.to_string())?;
        index.commit()?;
        Ok(Self { index, downloads })
    }

    fn config(&self) -> String {
        format!("[registries.ours]\nindex = {:?}\n", self.index.url())
    }

    /// The project's Cargo configuration, if it has any, with this registry added.
    fn config_for(&self, project: &Service) -> String {
        project.read(".cargo/config.toml").unwrap_or_default() + &self.config()
    }

    /// Packages `bosun`, checks the packages, and adds them to the registry.
    fn publish(&self, bosun: &Repository) -> Result<()> {
        let scratch = TempDir::new()?;
        write(&scratch.path().join(".cargo/config.toml"), &self.config())?;
        let output = scratch.path().join("dist");
        package::package(bosun.path(), &output, Some("ours"))?;
        let version = version::current(bosun.path())?;
        Command::new(tools::helm()?)
            .args(["template", "--set=image.repository=orders"])
            .args(["--set=image.tag=1.0.0", "orders"])
            .arg(output.join(format!("service-{version}.tgz")))
            .read()?;

        // Cargo writes these index entries to resolve each package against the others.
        for (file, entry) in files(&output.join("package/tmp-registry/index"))? {
            let name = file.file_name().context("no name")?.display();
            let archive = format!("{name}-{version}.crate");
            let packaged = output.join("package").join(&archive);
            check_contents(&packaged, &format!("{name}-{version}"))?;
            fs::copy(packaged, self.downloads.path().join(archive))?;
            let file = self.index.path().join(&file);
            let earlier = fs::read_to_string(&file).unwrap_or_default();
            write(&file, &(earlier + str::from_utf8(&entry)?.trim() + "\n"))?;
        }
        self.index.commit().map(drop)
    }
}

/// Checks that a `.crate` file has the licences, and the metadata that a registry shows.
fn check_contents(archive: &Path, folder: &str) -> Result<()> {
    let read = |file| {
        let mut tar = Command::new("tar");
        tar.arg("-xOf").arg(archive).arg(format!("{folder}/{file}"));
        tar.read()
    };
    for file in ["LICENSE-APACHE", "LICENSE-MIT", "README.md"] {
        assert!(!read(file)?.is_empty(), "{folder}: {file}");
    }
    let manifest: toml::Table = read("Cargo.toml")?.parse()?;
    for key in ["description", "license", "readme", "rust-version"] {
        let value = manifest["package"].get(key);
        assert!(value.is_some_and(toml::Value::is_str), "{folder}: {key}");
    }
    Ok(())
}
