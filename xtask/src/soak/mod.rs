//! `cargo xtask soak`: the reliability figures, which take too long or vary too much for a test.
//!
//! Each part starts `lab` on loopback, prints what it measured, and fails if a promise is broken.

mod churn;
mod client;
mod lab;
mod latency;
mod memory;
mod mixes;
mod overload;

use std::{path::PathBuf, process::Command, time::Duration};

use anyhow::{Result, bail};
use pico_args::Arguments;
use rustix::process::{Resource, getrlimit, setrlimit};

use serde_json::Value;

use self::lab::build;
use crate::{
    no_more,
    step::{Run, step},
};

const PARTS: [&str; 6] = [
    "overload", "reactors", "memory", "mixes", "latency", "churn",
];

/// Runs the command: `[PART] [--minutes N] [--connections N] [--seeds N] [--first-seed N] [--lab PATH] [--kv PATH]`.
pub fn run(mut args: Arguments) -> Result<()> {
    let part = args.subcommand()?;
    let minutes: u32 = args.opt_value_from_str("--minutes")?.unwrap_or(10);
    let connections = args.opt_value_from_str("--connections")?.unwrap_or(10_000);
    let seeds: u64 = args.opt_value_from_str("--seeds")?.unwrap_or(200);
    let first_seed = args.opt_value_from_str("--first-seed")?.unwrap_or(0);
    let lab: Option<PathBuf> = args.opt_value_from_str("--lab")?;
    let kv: Option<PathBuf> = args.opt_value_from_str("--kv")?;
    no_more(args)?;
    if let Some(part) = part.as_deref()
        && !PARTS.contains(&part)
    {
        bail!(
            "there is no part `{part}`; choose one of {}, or none for all",
            PARTS.join(", ")
        );
    }
    if minutes < 4 {
        bail!("--minutes {minutes} is too short to tell growth from warming up; use 4 or more");
    }

    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    setrlimit(Resource::Nofile, files)?;
    let programs = Programs {
        lab: lab.map_or_else(|| build("lab", "release"), Ok)?,
        driver: build("e2e-driver", "release")?,
    };
    let wanted = |name| part.as_deref().is_none_or(|part| part == name);
    if wanted("overload") {
        step("An overloaded pool", || overload::pool(&programs))?;
    }
    if wanted("reactors") {
        step("Overloaded reactors", || overload::reactors(&programs))?;
    }
    if wanted("memory") {
        step("Memory", || memory::run(&programs))?;
    }
    if wanted("mixes") {
        crate::tools::ss()?;
        let kv = kv.map_or_else(|| build("kv", "release"), Ok)?;
        step("Mixes", || {
            mixes::run(&programs, &kv, first_seed..first_seed + seeds)
        })?;
    }
    if wanted("latency") {
        step("Uploads at 20 ms", || latency::run(&programs))?;
    }
    if wanted("churn") {
        let length = Duration::from_secs(60) * minutes;
        step("Churn", || churn::run(&programs.lab, length, connections))?;
    }
    Ok(())
}

struct Programs {
    lab: PathBuf,
    driver: PathBuf,
}

impl Programs {
    /// Runs one of the driver's commands, and returns its answer.
    fn drive(&self, command: &str, input: &Value) -> Result<Value> {
        let mut driver = Command::new(&self.driver);
        let answer = driver.arg(command).arg(input.to_string()).read()?;
        Ok(serde_json::from_str(&answer)?)
    }
}

/// The time that `percent` of `times` do not exceed.
fn percentile(times: &mut [Duration], percent: usize) -> Duration {
    times.sort();
    let rank = (times.len() * percent).div_ceil(100).saturating_sub(1);
    times.get(rank).copied().unwrap_or_default()
}
