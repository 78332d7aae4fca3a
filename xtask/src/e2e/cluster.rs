//! The cluster and its image builder: Docker and kind, or the script that `XTASK_CLUSTER` names.
//!
//! Either way the cluster is new, has a kubeconfig of its own, and is deleted afterwards.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::{
    install,
    step::{Run, step},
    tools,
};

/// The tag of every image.
pub(super) const TAG: &str = "e2e";
/// A seccomp profile, known to the kubelet, that denies io_uring and nothing else.
pub(super) const NO_IO_URING: &str = "no-io-uring.json";

const KIND_CLUSTER: &str = "bosun-e2e";

pub(super) struct Cluster {
    provider: Provider,
    scratch: PathBuf,
}

enum Provider {
    Kind {
        kind: PathBuf,
        kubectl: PathBuf,
        helm: PathBuf,
    },
    /// docs/deployment.md lists its verbs.
    Script(PathBuf),
}

/// An image that is built, and waits in an archive.
pub(super) struct Image(PathBuf);

/// Deletes the cluster when dropped.
pub(super) struct Running<'a>(&'a Cluster);

/// The repository of the image `name`.
pub(super) fn repository(name: &str) -> String {
    format!("localhost/{name}")
}

/// The image `name`, as a pod refers to it.
pub(super) fn reference(name: &str) -> String {
    format!("{}:{TAG}", repository(name))
}

impl Cluster {
    pub(super) fn choose(scratch: &Path) -> Result<Self> {
        let provider = match env::var_os("XTASK_CLUSTER").filter(|path| !path.is_empty()) {
            Some(path) => {
                let script = fs::canonicalize(&path).with_context(|| {
                    format!("XTASK_CLUSTER is {path:?}; name a script, or unset it")
                })?;
                step("Preparing the cluster's programs and base images", || {
                    Command::new(&script).arg("base-image").read()
                })?;
                Provider::Script(script)
            }
            None => {
                let cpus = Command::new("docker")
                    .args(["info", "--format", "{{.NCPU}}"])
                    .read()
                    .context(
                        "this needs a running Docker engine, or a cluster script in XTASK_CLUSTER",
                    )?;
                // The control plane requests most of one, and one is reserved.
                let cpus: usize = cpus.trim().parse()?;
                ensure!(
                    cpus >= 3,
                    "Docker has {cpus} CPUs; give it 3, so that a pod can own one"
                );
                Provider::Kind {
                    kind: install::conda("kind", "kind")?,
                    kubectl: tools::kubectl()?,
                    helm: tools::helm()?,
                }
            }
        };
        let scratch = scratch.to_owned();
        Ok(Self { provider, scratch })
    }

    /// Builds a service through the Dockerfile of its generated project or workspace.
    pub(super) fn build_service(&self, name: &str, project: &Path, profile: &str) -> Result<Image> {
        let (profile, service) = (format!("PROFILE={profile}"), format!("SERVICE={name}"));
        let mut arguments = vec![profile.as_str(), service.as_str()];
        if let Provider::Script(_) = self.provider {
            arguments.push("BUILD_IMAGE=localhost/base-rust");
            arguments.push("RUNTIME_IMAGE=localhost/base-runtime");
        }
        self.build(name, project, &arguments)
    }

    pub(super) fn build(&self, name: &str, folder: &Path, arguments: &[&str]) -> Result<Image> {
        let (image, archive) = (reference(name), self.scratch.join(format!("{name}.tar")));
        let arguments = arguments
            .iter()
            .flat_map(|argument| ["--build-arg", argument]);
        match &self.provider {
            Provider::Kind { .. } => {
                let docker = || Command::new("docker");
                docker()
                    .args(["build", "--tag", &image])
                    .args(arguments)
                    .arg(folder)
                    .read()?;
                docker()
                    .args(["save", &image, "--output"])
                    .arg(&archive)
                    .read()?;
            }
            Provider::Script(script) => {
                let mut build = Command::new(script);
                build.args(["build", &image]).arg(&archive);
                build.args(arguments).arg(folder).read()?;
            }
        }
        Ok(Image(archive))
    }

    /// Starts an empty cluster that holds these images.
    pub(super) fn up(&self, images: &[Image]) -> Result<Running<'_>> {
        // An interrupted run leaves its cluster behind.
        self.down()?;
        let running = Running(self);
        match &self.provider {
            Provider::Kind { kind, .. } => {
                let mut create = self.kind(kind, &["create", "cluster"]);
                create
                    .args(["--wait", "3m", "--config"])
                    .arg(self.kind_config()?)
                    .read()?;
                for Image(archive) in images {
                    self.kind(kind, &["load", "image-archive"])
                        .arg(archive)
                        .read()?;
                }
            }
            Provider::Script(script) => {
                Command::new(script).arg("up").read()?;
                for Image(archive) in images {
                    Command::new(script).arg("load").arg(archive).read()?;
                }
            }
        }
        Ok(running)
    }

    pub(super) fn kubectl(&self) -> Command {
        match &self.provider {
            Provider::Kind { kubectl, .. } => self.with_kubeconfig(kubectl),
            Provider::Script(script) => run_through(script, "kubectl"),
        }
    }

    pub(super) fn helm(&self) -> Command {
        match &self.provider {
            Provider::Kind { helm, .. } => self.with_kubeconfig(helm),
            Provider::Script(script) => run_through(script, "helm"),
        }
    }

    fn down(&self) -> Result<String> {
        match &self.provider {
            Provider::Kind { kind, .. } => self.kind(kind, &["delete", "cluster"]).read(),
            Provider::Script(script) => Command::new(script).arg("down").read(),
        }
    }

    fn kind(&self, kind: &Path, verb: &[&str]) -> Command {
        let mut command = self.with_kubeconfig(kind);
        command.args(verb).args(["--name", KIND_CLUSTER]);
        command
    }

    fn with_kubeconfig(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env("KUBECONFIG", self.scratch.join("kubeconfig"));
        command
    }

    /// One node, with the static CPU manager and the seccomp profile.
    fn kind_config(&self) -> Result<PathBuf> {
        let profile = self.scratch.join(NO_IO_URING);
        let calls = ["io_uring_setup", "io_uring_enter", "io_uring_register"];
        let rules = json!({
            "defaultAction": "SCMP_ACT_ALLOW",
            "syscalls": [{"action": "SCMP_ACT_ERRNO", "names": calls}],
        });
        fs::write(&profile, rules.to_string())?;
        let kubelet =
            "kind: KubeletConfiguration\ncpuManagerPolicy: static\nreservedSystemCPUs: \"0\"\n";
        let mounted = format!("/var/lib/kubelet/seccomp/{NO_IO_URING}");
        let config = json!({
            "apiVersion": "kind.x-k8s.io/v1alpha4",
            "kind": "Cluster",
            "kubeadmConfigPatches": [kubelet],
            "nodes": [{
                "role": "control-plane",
                "extraMounts": [{"hostPath": profile, "containerPath": mounted}],
            }],
        });
        let path = self.scratch.join("kind.json");
        fs::write(&path, config.to_string())?;
        Ok(path)
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        if let Err(error) = step("Deleting the cluster", || self.0.down()) {
            eprintln!("warning: {error:#}");
        }
    }
}

fn run_through(script: &Path, program: &str) -> Command {
    let mut command = Command::new(script);
    command.args(["run", program]);
    command
}
