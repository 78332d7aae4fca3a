//! Builds, installs and writes all that a run needs, before anything is measured.

use std::{
    path::{self, Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use rustix::{
    process::{Resource, getrlimit, setrlimit},
    thread::{CpuSet, sched_getaffinity},
};
use tempfile::TempDir;

use super::{
    issuer::Issuer,
    subject::{GUARDED, Program},
    workload::{Setup, Workload},
};
use crate::{
    install, root,
    step::{Run, cargo, step},
    tools,
};

/// Enough descriptors for 10,000 connections, with what a server keeps in reserve.
const FILES: u64 = 16_384;

/// Debian's packages, and the jars in each that the Java peers use.
const JARS: [(&str, &[&str]); 4] = [
    (
        "libnetty-java",
        &[
            "netty-buffer",
            "netty-codec",
            "netty-codec-http",
            "netty-common",
            "netty-resolver",
            "netty-transport",
            "jctools-core",
        ],
    ),
    ("libtomcat10-embed-java", &["tomcat10-embed-core"]),
    (
        "libjakarta-annotation-api-java",
        &["jakarta-annotation-api"],
    ),
    (
        "libjackson2-databind-java",
        &["jackson-annotations", "jackson-core", "jackson-databind"],
    ),
];

pub(super) const NGINX: &str = "/usr/sbin/nginx";

pub(super) struct Kit {
    pub(super) lab: PathBuf,
    pub(super) kv: PathBuf,
    pub(super) rows: PathBuf,
    /// The folder of the Rust peers' binaries.
    pub(super) peers: PathBuf,
    /// The CPUs that this process may use.
    pub(super) cpus: Vec<usize>,
    pub(super) issuer: Option<Issuer>,
    folder: TempDir,
}

impl Kit {
    /// Builds `lab`, `kv`, `rows` and the Rust peers, unless their paths are given or no workload runs them.
    pub(super) fn prepare(
        workloads: &[Workload],
        lab: Option<PathBuf>,
        kv: Option<PathBuf>,
        peers: Option<PathBuf>,
    ) -> Result<Self> {
        let uses = |wanted: fn(Program) -> bool| {
            let mut subjects = workloads.iter().flat_map(|each| &each.subjects);
            subjects.any(|subject| wanted(subject.program))
        };
        let needs = |wanted: fn(Setup) -> bool| workloads.iter().any(|each| wanted(each.setup));
        let allowed = sched_getaffinity(None)?;
        let cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
        let cpus: Vec<_> = cpus.collect();
        ensure!(
            cpus.len() >= 2,
            "it takes two CPUs: a server's and a load's"
        );
        let mut files = getrlimit(Resource::Nofile);
        files.current = files.maximum;
        let most = files.maximum.unwrap_or(u64::MAX);
        ensure!(
            most >= FILES,
            "only {most} files may be open; raise `ulimit -Hn` to {FILES}"
        );
        setrlimit(Resource::Nofile, files)?;

        for (program, package) in [
            ("wrk", "wrk"),
            ("h2load", "nghttp2-client"),
            ("curl", "curl"),
            ("openssl", "openssl"),
            ("taskset", "util-linux"),
        ] {
            install::apt(program, package)?;
        }
        if needs(|setup| setup.callgrind) {
            install::apt("valgrind", "valgrind")?;
        }
        if uses(|program| program == Program::Nginx) && !Path::new(NGINX).exists() {
            install::apt_install(&["nginx-light"])?;
        }
        let lab = match lab {
            Some(path) => path::absolute(path)?,
            None if uses(|program| matches!(program, Program::Lab(..)))
                || needs(|setup| setup.traces) =>
            {
                build("lab", root(), &["--package", "lab", "--bin", "lab"])?.join("lab")
            }
            None => PathBuf::new(),
        };
        if uses(|program| matches!(program, Program::Kv(_) | Program::Redis)) {
            tools::redis("redis-benchmark")?;
            tools::redis("redis-server")?;
        }
        let kv = match kv {
            Some(path) => path::absolute(path)?,
            None if uses(|program| matches!(program, Program::Kv(_))) => {
                build("kv", root(), &["--package", "kv"])?.join("kv")
            }
            None => PathBuf::new(),
        };
        let rows = match uses(|program| matches!(program, Program::Rows(_))) {
            true => build("rows", root(), &["--package", "rows"])?.join("rows"),
            false => PathBuf::new(),
        };
        let peers = match peers {
            Some(path) => path::absolute(path)?,
            None if uses(|program| matches!(program, Program::Rust(_)))
                || needs(|setup| setup.upstream || setup.traces) =>
            {
                build("the Rust peers", &root().join("bench"), &[])?
            }
            None => PathBuf::new(),
        };
        let mut subjects = workloads.iter().flat_map(|each| &each.subjects);
        let has_tokens = subjects.any(|subject| GUARDED.contains(subject));
        let kit = Self {
            issuer: has_tokens.then(Issuer::start).transpose()?,
            lab,
            kv,
            rows,
            peers,
            cpus,
            folder: TempDir::new()?,
        };
        if uses(|program| matches!(program, Program::Java(_))) {
            step("Compiling the Java peers", || kit.compile_java())?;
        }
        kit.make_certificate()?;
        Ok(kit)
    }

    /// A path in this run's temporary folder.
    pub(super) fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(super) fn class_path(&self) -> String {
        let jars = JARS.iter().flat_map(|(_, names)| *names);
        let jars: Vec<_> = jars.map(|name| jar(name)).collect();
        format!("{}:{}", self.file("classes").display(), jars.join(":"))
    }

    /// The CPUs for a server with that many cores.
    pub(super) fn server_cpus(&self, cores: usize) -> &[usize] {
        &self.cpus[..cores]
    }

    /// Up to as many again for its load. Where none are left, the two share.
    pub(super) fn load_cpus(&self, cores: usize) -> &[usize] {
        match &self.cpus[cores..] {
            [] => &self.cpus,
            rest => &rest[..cores.min(rest.len())],
        }
    }

    fn compile_java(&self) -> Result<()> {
        for (package, names) in JARS {
            if !names.iter().all(|name| Path::new(&jar(name)).exists()) {
                install::apt_install(&[package])?;
            }
        }
        Command::new(install::apt("javac", "default-jdk-headless")?)
            .current_dir(root().join("bench/java"))
            .args(["-cp", &self.class_path(), "-d"])
            .arg(self.file("classes"))
            .args(["NettyPeer.java", "TomcatPeer.java"])
            .run()
    }

    fn make_certificate(&self) -> Result<()> {
        // RSA, so that a handshake costs the server much more than it costs the load.
        Command::new("openssl")
            .current_dir(&self.folder)
            .args(["req", "-x509", "-newkey", "rsa:2048", "-nodes"])
            .args(["-subj", "/CN=localhost", "-days", "2"])
            .args(["-addext", "subjectAltName=IP:127.0.0.1"])
            .args(["-keyout", "key.pem", "-out", "cert.pem"])
            .read()
            .map(drop)
    }
}

/// A command that runs `program` on `cpus` alone.
pub(super) fn pinned(cpus: &[usize], program: impl AsRef<Path>) -> Command {
    let cpus: Vec<_> = cpus.iter().map(usize::to_string).collect();
    let mut command = Command::new("taskset");
    command.args(["-c", &cpus.join(",")]).arg(program.as_ref());
    command
}

/// Makes a release build in `workspace`, and returns the folder of its binaries.
fn build(what: &str, workspace: &Path, selection: &[&str]) -> Result<PathBuf> {
    step(&format!("Building {what}"), || {
        let release = ["build", "--release", "--locked"];
        let mut build = cargo();
        build.current_dir(workspace).args(release);
        build.args(selection).run()?;
        let metadata = ["metadata", "--no-deps", "--format-version=1"];
        let metadata = cargo().current_dir(workspace).args(metadata).read()?;
        let metadata: serde_json::Value = serde_json::from_str(&metadata)?;
        let target = metadata["target_directory"].as_str();
        Ok(Path::new(target.context("cargo names no target folder")?).join("release"))
    })
}

fn jar(name: &str) -> String {
    format!("/usr/share/java/{name}.jar")
}
