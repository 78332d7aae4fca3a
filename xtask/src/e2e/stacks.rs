//! A stall report and a profile from the generated service's own image.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{
    cluster::reference,
    eventually,
    namespace::{Namespace, parse},
    release::{Pod, Release},
};
use crate::step::Run;

/// Gives the project a route that stalls, and one whose job computes. They are behind a default
/// feature, so the checks also show that the image has the features that the tests had.
pub(super) fn add_faults(project: &Path) -> Result<()> {
    fs::write(
        project.join("src/faults.rs"),
        include_str!("stacks/faults.rs"),
    )?;
    let manifest = project.join("Cargo.toml");
    let features = "\n[features]\ndefault = [\"faults\"]\nfaults = []\n";
    let text = fs::read_to_string(&manifest)?;
    fs::write(manifest, text + features)?;
    let file = project.join("src/lib.rs");
    let text = fs::read_to_string(&file)?;
    let (setup, end) = text.rsplit_once("Ok(())").context("no set-up")?;
    let routes = r#"#[cfg(feature = "faults")] app.http(faults::routes(app.business()));"#;
    Ok(fs::write(
        file,
        format!("{setup}{routes}\nOk(()){end}\nmod faults;\n"),
    )?)
}

/// Only a release image `has_lines`.
pub(super) fn check(namespace: &Namespace, orders: &Release, has_lines: bool) -> Result<()> {
    let place = if has_lines { " (src/faults.rs:" } else { "" };
    let pod = orders.only_pod()?;
    eventually(|| namespace.request(&json!({"url": "http://orders/stall"})))?;
    let stall = format!("orders::faults::stall::{{{{closure}}}}{place}");
    eventually(|| {
        let log = pod.log("service")?;
        ensure!(log.contains(&stall), "no report names {stall}:\n{log}");
        Ok(())
    })?;

    let profile = profile_under_load(namespace, &pod)?;
    let folded = profile["body"].as_str().unwrap_or_default();
    let burn = format!(";orders::faults::burn{place}");
    let is_it = |line: &str| line.starts_with("/cpu;business;") && line.contains(&burn);
    ensure!(folded.lines().any(is_it), "no job in {burn}: {profile}");
    Ok(())
}

/// The debug port is on loopback, so a container that joins the pod asks it.
fn profile_under_load(namespace: &Namespace, pod: &Pod) -> Result<Value> {
    let request = json!({"url": "http://127.0.0.1:6060/debug/profile?seconds=4&format=folded"});
    namespace
        .kubectl(&["debug", &pod.name, "--container", "profile"])
        .args(["--profile", "restricted"])
        .args(["--image", &reference("e2e-driver")])
        .args(["--", "/e2e-driver", "request", &request.to_string()])
        .read()?;
    let load = json!({"request": {"url": "http://orders/cpu"}, "clients": 2, "total": 200});
    eventually(|| {
        namespace.drive("flood", &load)?;
        parse(&pod.log("profile")?)
    })
}
