//! `lab` in a pod with the chart's memory limit, under each kind of the driver's traffic.

use anyhow::{Result, ensure};
use serde_json::json;

use super::{eventually, namespace::Namespace, release::Release};
use crate::{PRESSURE, root, step::step};

pub(super) fn check(namespace: &Namespace) -> Result<()> {
    let (chart, project) = (root().join("charts/service"), root().join("examples/lab"));
    let lab = Release::new(namespace, "lab", &chart, &project);
    step("A pod of 256Mi outlasts traffic that asks for more", || {
        lab.deploy(&json!({"replicaCount": 1}))?;
        eventually(|| namespace.request(&json!({"url": "http://lab/json"})))?;
        let pod = lab.only_pod()?;
        let limit = &pod.object["spec"]["containers"][0]["resources"]["limits"]["memory"];
        ensure!(limit == "256Mi", "the pod's limit is {limit}");
        for traffic in PRESSURE {
            namespace.drive("pressure", &json!([traffic, "lab:80"]))?;
            let now = lab.only_pod()?;
            let status = now.status();
            ensure!(
                now.name == pod.name && status["restartCount"] == 0,
                "the pod restarted under {traffic}: {status}"
            );
            eprintln!("    {traffic}: no restart");
        }
        lab.uninstall()
    })
}
