//! Offers a pool, and then the reactors, more than they can do, from clients that give up after a
//! second. The handlers sleep, so capacity is known exactly and the clients take no CPU from it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{Programs, lab::Lab, percentile};

const HEADING: &str =
    "served: % of capacity, median, p99 | refused: count, median, p90, p99 | gave up";

pub(super) fn pool(programs: &Programs) -> Result<()> {
    let lab = Lab::start(&programs.lab, &[("BOSUN_BUSINESS_THREADS", "4")])?;
    let load = json!({"protocol": "http1", "path": "/block", "ms": 50, "rate": 400, "seconds": 30});
    let outcomes = offer(programs, &lab, load)?;
    lab.stop()?;
    println!("{HEADING}");
    let useful = outcomes.report("five times capacity", 80 * 30);
    ensure!(useful >= 90.0, "useful throughput is under 90% of capacity");
    outcomes.check_refusals()
}

pub(super) fn reactors(programs: &Programs) -> Result<()> {
    const SECONDS: u64 = 10;
    let mut failures = Vec::new();
    println!("{HEADING} | slowest 2 s later");
    for (model, reactors) in [
        ("boss-worker", 2),
        ("single", 1),
        ("pooled", 1),
        ("reuseport", 2),
    ] {
        let workers = reactors.to_string();
        let vars = [("BOSUN_MODEL", model), ("BOSUN_WORKER_THREADS", &workers)];
        let lab = Lab::start(&programs.lab, &vars)?;
        let capacity = 100 * reactors;
        for (protocol, path) in [
            ("http1", "/stall"),
            ("http2", "/stall"),
            ("grpc", "/lab.v1.Faults/Stall"),
        ] {
            for tenths in [13, 30, 100] {
                let case = format!("{model}, {protocol}, {} times", tenths as f64 / 10.0);
                let load = |rate, seconds| json!({"protocol": protocol, "path": path, "ms": 10, "rate": rate, "seconds": seconds});
                let outcomes = offer(programs, &lab, load(capacity * tenths / 10, SECONDS))?;
                let useful = outcomes.report(&case, capacity * SECONDS);
                offer(programs, &lab, load(capacity / 4, 1))?;
                let mut after = offer(programs, &lab, load(capacity / 4, 1))?;
                let slowest = percentile(&mut after.served, 100);
                println!(
                    "{:>32} slowest in the second second after: {slowest:.1?}",
                    ""
                );
                let check = || {
                    ensure!(useful >= 85.0, "under 85% of capacity was served");
                    let is_normal = after.refused.is_empty() && slowest.as_millis() < 200;
                    ensure!(
                        is_normal && after.gave_up == 0,
                        "the outage outlasts the load"
                    );
                    outcomes.check_refusals()
                };
                failures.extend(check().err().map(|error| format!("{case}: {error}")));
            }
        }
        lab.stop()?;
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

struct Outcomes {
    served: Vec<Duration>,
    served_meanwhile: u64,
    refused: Vec<Duration>,
    gave_up: u64,
}

fn offer(programs: &Programs, lab: &Lab, mut load: Value) -> Result<Outcomes> {
    load["address"] = lab.addr.to_string().into();
    load["patience_ms"] = 1000.into();
    let answer = programs.drive("overload", &load)?;
    let times = |key| -> Option<Vec<_>> {
        let micros = answer[key].as_array()?.iter().map(Value::as_u64);
        micros.map(|took| took.map(Duration::from_micros)).collect()
    };
    let outcomes = || {
        Some(Outcomes {
            served: times("served")?,
            served_meanwhile: answer["served_meanwhile"].as_u64()?,
            refused: times("refused")?,
            gave_up: answer["gave_up"].as_u64()?,
        })
    };
    outcomes().context("the driver's answer is incomplete")
}

impl Outcomes {
    /// Prints a row, and returns the share of `capacity` that was served while the load lasted.
    fn report(&self, case: &str, capacity: u64) -> f64 {
        let useful = 100.0 * self.served_meanwhile as f64 / capacity as f64;
        let [served, refused] = [&self.served, &self.refused].map(|times| {
            let mut times = times.clone();
            [50, 90, 99].map(|percent| percentile(&mut times, percent))
        });
        println!(
            "{case:>32} {useful:5.1}% {:7.1?} {:7.1?} | {:5} {:7.1?} {:7.1?} {:7.1?} | {}",
            served[0],
            served[2],
            self.refused.len(),
            refused[0],
            refused[1],
            refused[2],
            self.gave_up
        );
        useful
    }

    fn check_refusals(&self) -> Result<()> {
        let median = percentile(&mut self.refused.clone(), 50);
        ensure!(median.as_millis() < 50, "most refusals took 50 ms or more");
        let rest = self.refused.len() as u64 + self.gave_up;
        ensure!(
            self.gave_up * 20 <= rest,
            "over 5% of the rest got no answer"
        );
        Ok(())
    }
}
