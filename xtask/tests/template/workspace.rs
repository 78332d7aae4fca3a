//! Many services in one repository, on one copy of the runtime.

use std::{
    process::Command,
    sync::{Mutex, MutexGuard, PoisonError},
};

use anyhow::Result;
use serde_json::Value;
use xtask::{project, running::Running, step::Run};

use crate::service::{Repository, Service, files};

const TRACE: &str = "5ca1ab1e5ca1ab1e5ca1ab1e5ca1ab1e";

/// Every workspace has a crate called `contracts`, and the manual's projects have one called
/// `orders`. The shared target folder holds only one crate of each name.
pub(crate) fn one_at_a_time() -> MutexGuard<'static, ()> {
    static TARGET: Mutex<()> = Mutex::new(());
    TARGET.lock().unwrap_or_else(PoisonError::into_inner)
}

#[test]
fn one_trace_crosses_three_services_and_their_shared_crate() -> Result<()> {
    let _turn = one_at_a_time();
    let bosun = Repository::new()?;
    let workspace = Service::clone_from(&bosun.url(), "fleet", &["workspace=true"])?;
    workspace.cargo(&["tree", "--locked"])?;
    for (name, protocols) in [("front", "http"), ("middle", "both"), ("back", "grpc")] {
        let option = format!("protocols={protocols}");
        workspace.script("add-service", &[name, "--git", &bosun.url(), "-d", &option])?;
    }
    let all = files(&workspace.folder)?;
    for name in [
        "Cargo.lock",
        "Chart.yaml",
        "Dockerfile",
        "ci.yml",
        "clippy.toml",
    ] {
        // The launcher of the developer's tool is a package apart, with a lock file of its own.
        let own = all.keys().filter(|file| !file.starts_with("scripts/bosun"));
        let copies = own.filter(|file| file.ends_with(name));
        assert_eq!(copies.count(), 1, "{name}");
    }

    workspace.cargo(&["new", "--lib", "crates/shared"])?;
    let shared = include_str!("shared/lib.rs");
    workspace.write("crates/shared/src/lib.rs", shared)?;
    let dependencies = "[dependencies]\naxum = \"0.8\"\ncontracts.workspace = true\n\
                        bosun = { workspace = true, features = [\"client\"] }";
    workspace.edit("crates/shared/Cargo.toml", "[dependencies]", dependencies)?;
    for (name, relay) in [("front", "relay_over_http"), ("middle", "relay_over_grpc")] {
        workspace.cargo(&["add", "--package", name, "--path", "crates/shared"])?;
        let end = format!("shared::{relay}(app)");
        workspace.edit(&format!("services/{name}/src/lib.rs"), "Ok(())", &end)?;
    }
    let report = workspace.check()?;
    for test in ["http_greets_from_the_pool", "grpc_greets_from_the_pool"] {
        assert_eq!(report.matches(&format!("{test} ... ok")).count(), 2);
    }

    let start = |name, next: &str| {
        let mut command = Command::new(project::target().join("debug").join(name));
        Running::start(command.env("BOSUN_ACCESS_LOG", "true").env("NEXT", next))
    };
    let back = start("back", "")?;
    let middle = start("middle", &back.address)?;
    let front = start("front", &middle.address)?;
    let traceparent = format!("traceparent: 00-{TRACE}-00000000000000a1-01");
    let greeting = front.get("/relay", &[&traceparent, "x-request-id: order-7"])?;
    assert_eq!(greeting, "Hello, Ada!");
    for service in [front, middle, back] {
        let log = service.stop()?;
        let is_ours = |line: &Value| line["trace_id"] == TRACE && line["request_id"] == "order-7";
        assert!(log.iter().any(is_ours), "{log:#?}");
    }
    Ok(())
}

#[test]
fn a_workspace_that_exists_takes_bosun_and_keeps_its_own_files() -> Result<()> {
    let _turn = one_at_a_time();
    let bosun = Repository::new()?;
    let workspace = Service::made_by(|parent| Ok(parent.to_owned()))?;
    let manifest = "# Ours\r\n[workspace]\r\nresolver = \"3\"\r\nmembers = [\r\n  \"tool\",\r\n]\r\n\r\n\
                    [workspace.dependencies]\r\nitoa = \"1\"\r\n\r\n[profile.release]\r\nlto = \"thin\"";
    workspace.write("Cargo.toml", manifest)?;
    let tool =
        "[package]\nname = \"tool\"\nedition = \"2024\"\n[dependencies]\nitoa.workspace = true";
    workspace.write("tool/Cargo.toml", tool)?;
    workspace.write("tool/src/lib.rs", "//! Ours.\n")?;
    workspace.write("Dockerfile", "FROM ours")?;
    workspace.cargo(&["generate-lockfile"])?;

    let error = project::generate(&workspace.folder, "second-copy", &[]).unwrap_err();
    assert!(error.to_string().contains("add-service"), "{error}");
    assert_eq!(workspace.read("Cargo.toml")?, manifest);

    let script = bosun.path().join("scripts/add-to-workspace");
    let shown = workspace.command(&script)?.read()?;
    assert!(shown.contains("Kept your Dockerfile"), "{shown}");
    assert_eq!(workspace.read("Dockerfile")?, "FROM ours");
    assert!(workspace.read("Cargo.toml")?.contains("lto = \"thin\""));
    assert!(workspace.command(&script)?.read().is_err(), "a second time");

    let add = |name| workspace.script("add-service", &[name, "--git", &bosun.url()]);
    add("Joined Late")?;
    for (name, reason) in [
        ("joined-late", "exists already"),
        ("tool", "a package called tool"),
        ("3d", "must start with a letter"),
    ] {
        let error = add(name).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
    for (option, reason) in [
        ("--define=protocol=grpc", "no option 'protocol'"),
        ("--tag=nope", "called nope"),
    ] {
        let added = workspace.script("add-service", &["typo", "--git", &bosun.url(), option]);
        assert!(added.unwrap_err().to_string().contains(reason), "{option}");
    }
    let report = workspace.check()?;
    assert!(report.contains("grpc_greets_from_the_pool ... ok"));
    Ok(())
}

#[test]
fn a_second_copy_of_the_runtime_is_a_build_error() -> Result<()> {
    let service = Service::generate("two-copies", &[])?;
    let other = Service::generate("other", &[])?;
    let renamed = "name = \"other-bosun\"";
    other.edit(
        "vendor/bosun/Cargo.toml",
        "name = \"bosun-runtime\"",
        renamed,
    )?;
    let copy = other.folder.join("vendor/bosun");
    let line = format!("[dependencies]\nsecond = {{ package = \"other-bosun\", path = {copy:?} }}");
    service.edit("Cargo.toml", "[dependencies]", &line)?;
    let error = service.cargo(&["check"]).unwrap_err().to_string();
    assert!(error.contains("the same links value"), "{error}");
    Ok(())
}
