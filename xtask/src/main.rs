//! The command line of `cargo xtask`.

use std::process::ExitCode;

use anyhow::{Result, bail};
use pico_args::Arguments;

/// A command's name, its line of help and its entry point.
type Task = (&'static str, &'static str, fn(Arguments) -> Result<()>);

const TASKS: &[Task] = &[
    (
        "demo",
        "Generate a service, start it and call it",
        xtask::demo::run,
    ),
    (
        "test",
        "Run every test that this machine can [--complete]; other arguments go to `cargo test`",
        xtask::test::run,
    ),
    (
        "portable",
        "Check the code for macOS, and test its portable system calls here: [check|test]",
        xtask::portable::run,
    ),
    (
        "e2e",
        "Deploy to a real cluster [--profile dev] [--rollouts N] [--only service|rollouts|memory|shop]",
        xtask::e2e::run,
    ),
    (
        "soak",
        "Measure overload, memory and leaks: [overload|reactors|memory|mixes|latency|churn] [--minutes N] [--seeds N]",
        xtask::soak::run,
    ),
    #[cfg(target_os = "linux")]
    (
        "bench",
        "Measure Bosun beside its peers; options are in docs/performance.md",
        xtask::bench::run,
    ),
    (
        "lock",
        "Rewrite the template's and the shop's lock files",
        xtask::lock::run,
    ),
    (
        "version",
        "Give the crates, the chart and the template a new version: VERSION",
        xtask::version::run,
    ),
    (
        "package",
        "Package the crates and the chart in target/dist [--registry NAME]",
        xtask::package::run,
    ),
];

fn main() -> ExitCode {
    match dispatch(Arguments::from_env()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn dispatch(mut args: Arguments) -> Result<()> {
    let name = args.subcommand()?;
    if name.is_none() || args.contains(["-h", "--help"]) {
        println!("{}", usage());
        return Ok(());
    }
    let name = name.unwrap_or_default();
    match TASKS.iter().find(|task| task.0 == name) {
        Some((_, _, run)) => run(args),
        None => bail!("there is no command `{name}`\n\n{}", usage()),
    }
}

fn usage() -> String {
    let mut text = String::from("Usage: cargo xtask <command>\n");
    for (name, about, _) in TASKS {
        text += &format!("\n  {name:<10}{about}");
    }
    text
}
