//! The namespace that everything runs in, and the driver's pod there.

use std::{fs, process::Command};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{
    WAIT_LIMIT,
    cluster::{Cluster, reference},
    eventually,
};
use crate::step::Run;

pub(super) const NAME: &str = "e2e";
/// Where the driver's pod receives OTLP and lists traces.
pub(super) const COLLECTOR: &str = "http://driver:4318";

pub(super) struct Namespace<'a>(&'a Cluster);

impl<'a> Namespace<'a> {
    pub(super) fn create(cluster: &'a Cluster) -> Result<Self> {
        let namespace = Self(cluster);
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        namespace.apply(&json!({
            "apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAME, "labels": labels},
        }))?;
        eventually(|| namespace.get("serviceaccount/default"))?;

        let lax = namespace
            .kubectl(&["run", "lax", "--image", "lax:1", "--dry-run=server"])
            .read();
        let refused = lax.is_err_and(|error| error.to_string().contains("violates PodSecurity"));
        ensure!(refused, "the cluster does not enforce the restricted level");

        namespace.serve(
            "driver",
            "e2e-driver",
            4318,
            json!({"args": ["collect", "4318"]}),
        )?;
        Ok(namespace)
    }

    pub(super) fn kubectl(&self, args: &[&str]) -> Command {
        let mut kubectl = self.0.kubectl();
        kubectl.args(["--namespace", NAME]).args(args);
        kubectl
    }

    pub(super) fn helm(&self, args: &[&str]) -> Command {
        let mut helm = self.0.helm();
        helm.args(args).args(["--namespace", NAME, &timeout()]);
        helm
    }

    pub(super) fn get(&self, what: &str) -> Result<Value> {
        parse(&self.kubectl(&["get", what, "--output", "json"]).read()?)
    }

    pub(super) fn apply(&self, object: &Value) -> Result<()> {
        let file = file_of(object)?;
        self.kubectl(&["apply", "--filename"])
            .arg(file.path())
            .read()
            .map(drop)
    }

    pub(super) fn secret(&self, name: &str, kind: &str, data: &Value) -> Result<()> {
        self.apply(&json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": name},
            "type": kind, "stringData": data,
        }))
    }

    /// Starts a helper's pod and Service. It requests no CPU, which leaves a core to pin.
    pub(super) fn serve(
        &self,
        name: &str,
        image: &str,
        port: u16,
        mut container: Value,
    ) -> Result<()> {
        container["name"] = name.into();
        container["image"] = reference(image).into();
        container["readinessProbe"] = json!({"tcpSocket": {"port": port}, "periodSeconds": 1});
        container["volumeMounts"] = json!([{"name": "tmp", "mountPath": "/tmp"}]);
        container["securityContext"] = json!({
            "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]},
            "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"},
        });
        let metadata = json!({"name": name, "labels": {"helper": name}});
        self.apply(&json!({"apiVersion": "v1", "kind": "List", "items": [
            {"apiVersion": "v1", "kind": "Service", "metadata": metadata,
             "spec": {"selector": {"helper": name}, "ports": [{"port": port}]}},
            {"apiVersion": "v1", "kind": "Pod", "metadata": metadata,
             "spec": {"containers": [container], "volumes": [{"name": "tmp", "emptyDir": {}}]}},
        ]}))?;
        let ready = ["wait", "pod", name, "--for", "condition=Ready", &timeout()];
        self.kubectl(&ready).read().map(drop)
    }

    /// One of the driver's commands, to be run in its pod.
    pub(super) fn driver(&self, command: &str, input: &Value) -> Command {
        let input = input.to_string();
        self.kubectl(&[
            "exec",
            "--stdin",
            "driver",
            "--",
            "/e2e-driver",
            command,
            &input,
        ])
    }

    /// Runs one of the driver's commands and returns its answer.
    pub(super) fn drive(&self, command: &str, input: &Value) -> Result<Value> {
        parse(&self.driver(command, input).read()?)
    }

    /// Makes a request that must succeed, and returns the response's body.
    pub(super) fn request(&self, request: &Value) -> Result<Value> {
        let mut response = self.drive("request", request)?;
        let succeeded = matches!(response["status"].as_u64(), Some(200..300));
        ensure!(succeeded, "{} answered {response}", request["url"]);
        Ok(response["body"].take())
    }

    /// Prints what explains a failure, before the cluster goes.
    pub(super) fn describe(&self) {
        for args in [
            &["get", "pods", "--output", "wide"][..],
            &["events", "--types", "Warning"],
            &[
                "logs",
                "--selector",
                "app.kubernetes.io/name",
                "--ignore-errors",
                "--prefix",
                "--tail",
                "30",
            ],
            &["logs", "--selector", "helper", "--prefix", "--tail", "30"],
        ] {
            if let Err(error) = self.kubectl(args).run() {
                eprintln!("warning: {error:#}");
            }
        }
    }
}

/// The option that makes kubectl or Helm wait as long as everything else does.
pub(super) fn timeout() -> String {
    format!("--timeout={}s", WAIT_LIMIT.as_secs())
}

pub(super) fn parse(text: &str) -> Result<Value> {
    serde_json::from_str(text).with_context(|| format!("this is not JSON: {text}"))
}

pub(super) fn file_of(value: &Value) -> Result<NamedTempFile> {
    let file = NamedTempFile::new()?;
    fs::write(&file, value.to_string())?;
    Ok(file)
}
