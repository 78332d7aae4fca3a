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
    tools::helm()?;
    tools::cargo_generate()?;
    step("Running the tests", || {
        cargo()
            .args(["test", "--workspace", "--locked", "--no-fail-fast"])
            .args(args.finish())
            .current_dir(root())
            .run()
    })
}
