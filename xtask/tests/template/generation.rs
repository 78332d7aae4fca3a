//! What cargo-generate writes, or refuses to. Nothing here compiles.

use std::{fs, path::Path, process::Command};

use anyhow::Result;
use tempfile::TempDir;
use xtask::{project, root, step::Run, tools};

use crate::service::{Repository, Service, differences, files};

#[test]
fn a_service_holds_its_own_files_and_nothing_else_of_the_repository() -> Result<()> {
    let service = Service::generate("orders", &[])?;
    let mut names: Vec<_> = fs::read_dir(&service.folder)?
        .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
        .collect::<Result<_>>()?;
    names.sort();
    assert_eq!(
        names.join(" "),
        ".dockerignore .git .github .gitignore Cargo.lock Cargo.toml Dockerfile README.md \
         build.rs deploy examples proto scripts src tests vendor"
    );
    assert!(service.read("src/main.rs")?.lines().count() <= 25);
    Ok(())
}

#[test]
fn the_runtime_chart_and_workflow_are_copied_unchanged() -> Result<()> {
    let service = Service::generate("orders", &[])?;
    for (original, copy) in [
        ("runtime/src", "vendor/bosun/src"),
        ("charts/service", "deploy/chart"),
        ("template/.github", ".github"),
    ] {
        let different = differences(&root().join(original), &service.folder.join(copy))?;
        assert!(different.is_empty(), "{copy}: {different:?}");
    }
    Ok(())
}

#[test]
fn a_git_url_and_a_path_give_the_same_service() -> Result<()> {
    let from_git = Service::clone_from(&Repository::new()?.url(), "orders", &[])?;
    let from_path = Service::generate("orders", &[])?;
    let different = differences(&from_git.folder, &from_path.folder)?;
    assert!(different.is_empty(), "{different:?}");
    Ok(())
}

/// cargo-generate would render one as nothing, and succeed.
#[test]
fn no_placeholder_is_misspelt() -> Result<()> {
    let known =
        "project-name crate_name protocols postgres runtime_git runtime_package source start";
    let mut seen = 0;
    for (file, bytes) in files(&root().join("template"))? {
        if file.starts_with(".github") {
            continue;
        }
        let text = format!("{} {}", file.display(), String::from_utf8(bytes)?);
        for rest in text.split("{{").skip(1) {
            let name = rest.split("}}").next().unwrap_or_default().trim();
            assert!(known.split(' ').any(|k| k == name), "{file:?}: {name}");
            seen += 1;
        }
    }
    assert!(seen > 0);
    Ok(())
}

#[test]
fn a_name_is_normalised_for_cargo_protobuf_and_helm() -> Result<()> {
    let longest = "a".repeat(53);
    let source = project::snapshot()?;
    for (given, folder, name) in [
        ("my_service", "my_service", "my-service"),
        ("My Service2", "my-service2", "my-service2"),
        ("no", "no", "no"), // YAML's false
        (&longest, &longest, &longest),
    ] {
        let parent = TempDir::new()?;
        generate(source.path(), parent.path(), given)?;
        let service = parent.path().join(folder);
        let tree = project::cargo(&service)
            .args(["tree", "--locked", "--depth=0"])
            .read()?;
        assert!(tree.starts_with(&format!("{name} v0.1.0")), "{tree}");
        project::cargo(&service).args(["fmt", "--check"]).read()?;
        let package = name.replace('-', "_");
        assert!(service.join("proto").join(package).is_dir(), "{given}");
        let manifests = Command::new(tools::helm()?)
            .args(["template", name, "deploy/chart", "-f", "deploy/values.yaml"])
            .current_dir(&service)
            .read()?;
        assert!(manifests.contains(&format!("{name}:0.1.0")), "{given}");
    }
    Ok(())
}

#[test]
fn a_name_that_would_break_later_is_refused_at_once() -> Result<()> {
    let source = project::snapshot()?;
    for (name, reason) in [
        ("3d-api", "must start with a letter"),
        ("_", "must start with a letter"),
        ("café", "only the letters a to z"),
        ("type", "is a Rust keyword; try \"type-service\""),
        ("Self", "is a Rust keyword"),
        ("build", "is taken"),
        ("bosun", "is taken"),
        ("serde_json", "is taken"),
        (&"a".repeat(54), "has 54 characters"),
    ] {
        let parent = TempDir::new()?;
        let error = generate(source.path(), parent.path(), name).unwrap_err();
        assert!(error.to_string().contains(reason), "{name}: {error}");
        assert_eq!(fs::read_dir(&parent)?.count(), 0, "{name} left a folder");
    }
    Ok(())
}

#[test]
fn pointing_at_the_template_folder_prints_the_right_command() -> Result<()> {
    let parent = TempDir::new()?;
    let error = generate(&root().join("template"), parent.path(), "orders").unwrap_err();
    let advice = "cargo generate --git <repository URL> --name <name>";
    assert!(error.to_string().contains(advice), "{error}");
    assert_eq!(fs::read_dir(&parent)?.count(), 0);
    Ok(())
}

#[test]
fn the_upgrade_script_passes_shellcheck() -> Result<()> {
    let git = "runtime_git=https://example.com/bosun.git";
    for options in [&[][..], &[git]] {
        let service = Service::generate("orders", options)?;
        Command::new(tools::shellcheck()?)
            .arg(service.folder.join("scripts/upgrade-bosun"))
            .read()?;
    }
    Ok(())
}

fn generate(template: &Path, parent: &Path, name: &str) -> Result<String> {
    let mut command = project::cargo_generate(parent)?;
    command.arg("--path").arg(template);
    command.args(["--name", name]).read()
}
