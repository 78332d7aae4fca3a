//! Rolling restarts and a scale-down lose no request, with the chart's own drain settings.

use std::{
    io::{BufRead, BufReader, read_to_string},
    process::Stdio,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{
    WAIT_LIMIT,
    namespace::{Namespace, parse},
    release::Release,
    service,
};
use crate::step::{Run, step};

const PROTOCOLS: [&str; 2] = ["http", "grpc"];

pub(super) fn check(namespace: &Namespace, orders: &Release, restarts: u32) -> Result<()> {
    step("Starting three replicas", || {
        orders.deploy(&json!({"replicaCount": 3}))?;
        service::greets(namespace)
    })?;
    let tallies = under_load(namespace, restarts.saturating_add(1), || {
        for restart in 1..=restarts {
            step(
                &format!("Rolling restart {restart} of {restarts}, under load"),
                || {
                    namespace
                        .kubectl(&["rollout", "restart", "deployment/orders"])
                        .read()?;
                    orders.rolled_out()
                },
            )?;
        }
        step("Scaling down to one, under load", || {
            orders.deploy(&json!({"replicaCount": 1}))
        })
    })?;
    for protocol in PROTOCOLS {
        let tally = &tallies[protocol];
        let [answered, failed, connections] =
            ["answered", "failed", "connections"].map(|key| &tally[key]);
        eprintln!(
            "    {protocol}: {answered} answered, {failed} failed, on {connections} connections"
        );
        ensure!(
            *failed == 0 && *answered != 0,
            "{protocol} requests failed: {}",
            tally["causes"]
        );
    }

    step(
        "The same load does count failures once the service is gone",
        || {
            let tallies = under_load(namespace, 1, || orders.uninstall())?;
            let noticed = PROTOCOLS
                .iter()
                .all(|protocol| tallies[protocol]["failed"].as_u64() > Some(0));
            ensure!(noticed, "it counted {tallies}");
            Ok(())
        },
    )
}

/// Makes `count` changes while the driver sends requests, and returns what it counted.
fn under_load(
    namespace: &Namespace,
    count: u32,
    change: impl FnOnce() -> Result<()>,
) -> Result<Value> {
    let limit = (2 * WAIT_LIMIT * count).as_secs();
    let load = json!({"http": "orders:80", "grpc": "orders:50051", "max_seconds": limit});
    let mut load = namespace.driver("load", &load);
    let mut load = load.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut output = BufReader::new(load.stdout.take().context("the load has no output")?);
    output.read_line(&mut String::new())?;
    let changed = change();
    // Closing its input ends it.
    drop(load.stdin.take());
    let tallies = read_to_string(output)?;
    ensure!(load.wait()?.success(), "the load ended early");
    changed?;
    parse(&tallies)
}
