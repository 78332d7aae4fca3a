//! `cargo xtask test`: gets the programs that the tests need, then runs every test.

use anyhow::Result;
use pico_args::Arguments;

use crate::{
    root,
    step::{Run, cargo, step},
    tools,
};

/// Runs the command. Its arguments go to `cargo test`.
pub fn run(args: Arguments) -> Result<()> {
    let programs = [
        tools::helm()?,
        tools::postgres()?,
        tools::shellcheck()?,
        tools::cargo_generate()?,
    ];
    // The black-box tests find these themselves. Getting them now makes a missing one fail early.
    for tool in [tools::curl, tools::h2load, tools::grpcurl, tools::python] {
        tool()?;
    }
    for tool in [
        tools::prometheus,
        tools::promtool,
        tools::chromium,
        tools::haproxy,
    ] {
        tool()?;
    }
    tools::redis("redis-cli")?;
    step("Running the tests", || {
        cargo()
            .args(["test", "--workspace", "--all-features"])
            .args(["--locked", "--no-fail-fast"])
            .args(args.finish())
            .env("PATH", tools::path_with(&programs)?)
            .current_dir(root())
            .run()
    })
}
