//! Where a run took place.

use std::{fs, process::Command};

use super::kit::Kit;
use crate::{root, step::Run};

/// The machine and the versions that the figures came from.
pub(super) fn describe(kit: &Kit, millis: usize) -> String {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let cpus = read("/proc/cpuinfo".into());
    let model = cpus.lines().find(|line| line.starts_with("model name"));
    let model = model.and_then(|line| line.split(": ").nth(1));
    let kernel = read("/proc/sys/kernel/osrelease".into());
    let rustc = Command::new("rustc").arg("--version").read();

    let mut versions: Vec<_> = rustc.iter().map(|line| first_words(line, 2)).collect();
    let lock = read(root().join("bench/Cargo.lock"));
    for name in [
        "axum",
        "tonic",
        "opentelemetry",
        "reqwest",
        "sqlx",
        "actix-web",
    ] {
        let entry = lock.split_once(&format!("name = \"{name}\"\nversion = \""));
        let version = entry.and_then(|(_, rest)| rest.split('"').next());
        versions.extend(version.map(|version| format!("{name} {version}")));
    }
    for (name, package) in [
        ("Netty", "libnetty-java"),
        ("Tomcat", "libtomcat10-embed-java"),
        ("nginx", "nginx"),
        ("Redis", "redis-server"),
        ("PostgreSQL", "postgresql-15"),
    ] {
        let query = ["--show", "--showformat=${source:Upstream-Version}", package];
        let version = Command::new("dpkg-query").args(query).read();
        versions.extend(version.map(|version| format!("{name} {version}")));
    }
    let java = Command::new("java").arg("--version").read();
    versions.extend(java.map(|line| first_words(&line, 2)));
    format!(
        "Measured in runs of {millis} ms on {} CPUs ({}) under Linux {}, with {}.",
        kit.cpus.len(),
        model.unwrap_or(std::env::consts::ARCH),
        kernel.trim().split('-').next().unwrap_or_default(),
        versions.join(", ")
    )
}

fn first_words(text: &str, count: usize) -> String {
    let words: Vec<_> = text.split_whitespace().take(count).collect();
    words.join(" ")
}
