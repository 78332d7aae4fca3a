//! Sends each kind of the driver's traffic to a `lab` with a limit of 256 MiB.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::json;

use super::{Programs, lab::Lab};
use crate::PRESSURE;

const MAX_PEAK_MIB: u64 = 230;

pub(super) fn run(programs: &Programs) -> Result<()> {
    let mut failures = Vec::new();
    println!("{:>22}  seconds  peak MiB  10 s later", "");
    for traffic in PRESSURE {
        let lab = Lab::start(&programs.lab, &[("BOSUN_MEMORY_LIMIT", "256Mi")])?;
        let started = Instant::now();
        programs.drive("pressure", &json!([traffic, lab.addr.to_string()]))?;
        let took = started.elapsed().as_secs_f64();
        thread::sleep(Duration::from_secs(10));
        let (peak, after) = (lab.peak_kib()? / 1024, lab.resident_kib()? / 1024);
        println!("{traffic:>22}  {took:7.1}  {peak:8}  {after:10}");
        lab.stop()?;
        failures.extend((peak >= MAX_PEAK_MIB || after >= 40).then_some(traffic));
    }
    ensure!(failures.is_empty(), "too much memory for {failures:?}");
    Ok(())
}
