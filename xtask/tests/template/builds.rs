//! Generated services build, are clean under rustfmt and clippy, and pass their own tests.

use std::{fs, process::Command};

use anyhow::{Context, Result};
use tempfile::TempDir;
use xtask::{project, step::Run};

use crate::service::{Repository, Service, files};

#[test]
fn every_variant_passes_its_own_tests_with_the_repository_gone() -> Result<()> {
    for (protocols, postgres) in project::VARIANTS {
        let name = format!("{protocols}-{postgres}");
        let options = [
            &*format!("protocols={protocols}"),
            &*format!("postgres={postgres}"),
        ];
        let service = Service::clone_from(&Repository::new()?.url(), &name, &options)?;

        for (file, bytes) in files(&service.folder)? {
            let text = String::from_utf8_lossy(&bytes);
            let copied = ["vendor/bosun/src", "deploy/chart", ".github"];
            assert!(
                copied.iter().any(|folder| file.starts_with(folder))
                    || !(text.contains("{{") || text.contains("{%")),
                "{name}: {file:?} is not rendered"
            );
        }

        let report = service.check().context(name.clone())?;
        for (test, wanted) in [
            ("http_greets_from_the_pool", protocols != "grpc"),
            ("grpc_greets_from_the_pool", protocols != "http"),
            ("visits_are_counted", postgres),
        ] {
            let passed = report.contains(&format!("test {test} ... ok"));
            assert_eq!(passed, wanted, "{name}: {test}\n{report}");
        }

        let tree = ["tree", "--locked", "--edges=normal,build", "--prefix=none"];
        let tree = project::cargo(&service.folder).args(tree).read()?;
        for heavy in ["\ntonic v", "\nprost v", "\nreqwest v"] {
            assert_eq!(tree.contains(heavy), protocols != "http", "{name}: {heavy}");
        }

        let manifests = service.manifests()?;
        assert!(manifests.contains("kind: Deployment"), "{name}");
        assert_eq!(manifests.contains("kind: Job"), postgres, "{name}");
    }
    Ok(())
}

#[test]
fn any_proto_file_is_compiled() -> Result<()> {
    let service = Service::generate("protos", &[])?;
    service.write(
        "proto/acme/type/money.proto",
        "\u{feff}syntax = \"proto3\";\r\npackage acme.type;\r\n\
         // Such as:\r\n//\r\n//     12 EUR\r\nmessage Money { int64 cents = 1; }\r\n",
    )?;
    service.write(
        "proto/Billing Service.proto",
        r#"syntax = "proto3";
        package com.Acme.billing.v2;
        import "acme/type/money.proto";
        import "google/protobuf/empty.proto";
        import "google/protobuf/timestamp.proto";
        message Bill { .acme.type.Money total = 1; optional google.protobuf.Timestamp due = 2; }
        service Billing { rpc Watch(google.protobuf.Empty) returns (stream Bill); }"#,
    )?;
    service.write("proto/bare.proto", "message Bare { optional bool on = 1; }")?;
    service.write(
        "tests/protos.rs",
        r#"use protos::proto::{Bare, acme::r#type::Money, com::acme::billing::v2};

#[test]
fn types_exist() {
    let total = Some(Money { cents: 1 });
    let due = Some(prost_types::Timestamp::default());
    assert_ne!(v2::Bill { total, due }, v2::Bill::default());
    assert!(!Bare::default().on());
    let name = v2::billing_server::SERVICE_NAME;
    assert_eq!(name, "com.Acme.billing.v2.Billing");
}
"#,
    )?;
    assert!(service.check()?.contains("test types_exist ... ok"));

    service.write("proto/broken.proto", "syntax = \"proto3\";\nmessage {}")?;
    let error = service.check().unwrap_err().to_string();
    assert!(error.contains("broken.proto:2:9"), "{error}");
    Ok(())
}

#[test]
fn two_services_share_a_workspace() -> Result<()> {
    let workspace = TempDir::new()?;
    let manifest = "[workspace]\nresolver = \"3\"\nmembers = []\n";
    fs::write(workspace.path().join("Cargo.toml"), manifest)?;
    let first = project::generate(workspace.path(), "first", &[])?;
    project::generate(workspace.path(), "second", &[])?;
    // The versions that the other tests have built.
    fs::copy(
        first.join("Cargo.lock"),
        workspace.path().join("Cargo.lock"),
    )?;

    let report = project::cargo(workspace.path()).arg("test").read()?;
    assert_eq!(report.matches("http_describes_itself ... ok").count(), 2);

    // Each also stands alone, as it does in its image.
    fs::remove_file(workspace.path().join("Cargo.toml"))?;
    project::cargo(&first).args(["tree", "--locked"]).read()?;
    Ok(())
}

#[test]
fn a_service_builds_against_the_packaged_runtime() -> Result<()> {
    let checkout = project::snapshot()?;
    project::cargo(checkout.path())
        .args(["package", "--package=bosun-runtime"])
        .read()?;
    let id = ["pkgid", "bosun-runtime"];
    let id = project::cargo(checkout.path()).args(id).read()?;
    let (_, version) = id.trim().rsplit_once('@').context("no version")?;
    drop(checkout);

    let unpacked = TempDir::new()?;
    let archive = format!("package/bosun-runtime-{version}.crate");
    Command::new("tar")
        .args(["--extract", "--strip-components=1", "--file"])
        .arg(project::target().join(archive))
        .current_dir(&unpacked)
        .read()?;
    assert!(unpacked.path().join("LICENSE-MIT").is_file());

    let service = Service::generate("packaged", &[])?;
    fs::remove_dir_all(service.folder.join("vendor"))?;
    let path = unpacked.path().to_string_lossy();
    let manifest = service.read("Cargo.toml")?;
    service.write("Cargo.toml", &manifest.replace("vendor/bosun", &path))?;
    assert!(
        service
            .check()?
            .contains("grpc_greets_from_the_pool ... ok")
    );
    Ok(())
}

#[test]
fn the_demo_calls_its_service_over_both_protocols() -> Result<()> {
    let temporary = TempDir::new()?;
    let shown = Command::new(env!("CARGO_BIN_EXE_xtask"))
        .arg("demo")
        .env("TMPDIR", temporary.path())
        .read()?;
    for part in ["boss-worker", "Hello, Ada!", "Hello, Grace!", "try next"] {
        assert!(shown.contains(part), "no {part:?} in {shown}");
    }
    Ok(())
}
