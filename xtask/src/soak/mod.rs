//! `cargo xtask soak`: the reliability figures, which take too long or vary too much for a test.
//!
//! Each part starts `lab` on loopback, prints what it measured, and fails if a promise is broken.

mod churn;
mod client;
mod lab;
mod overload;

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, bail};
use pico_args::Arguments;
use rustix::process::{Resource, getrlimit, setrlimit};

use crate::{no_more, step::step};

/// Runs the command: `[overload | churn] [--minutes N] [--connections N] [--lab PATH]`.
pub fn run(mut args: Arguments) -> Result<()> {
    let part = args.subcommand()?;
    let minutes: u32 = args.opt_value_from_str("--minutes")?.unwrap_or(10);
    let connections = args.opt_value_from_str("--connections")?.unwrap_or(10_000);
    let program: Option<PathBuf> = args.opt_value_from_str("--lab")?;
    no_more(args)?;
    if let Some(part) = part.as_deref()
        && !["overload", "churn"].contains(&part)
    {
        bail!("there is no part `{part}`; choose overload or churn, or none for both");
    }
    if minutes < 4 {
        bail!("--minutes {minutes} is too short to tell growth from warming up; use 4 or more");
    }

    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    setrlimit(Resource::Nofile, files)?;
    let program = program.map_or_else(lab::build, Ok)?;
    let wanted = |name| part.as_deref().is_none_or(|part| part == name);
    if wanted("overload") {
        step("Overload", || overload::run(&program))?;
    }
    if wanted("churn") {
        let length = Duration::from_secs(60) * minutes;
        step("Churn", || churn::run(&program, length, connections))?;
    }
    Ok(())
}

/// The time that `percent` of `times` do not exceed.
fn percentile(times: &mut [Duration], percent: usize) -> Duration {
    times.sort();
    let rank = (times.len() * percent).div_ceil(100).saturating_sub(1);
    times.get(rank).copied().unwrap_or_default()
}
